package pgstore

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	reserveConns = 2
	reserveIdle  = 10 * time.Second
)

// A reserve is a small pool for the writes of running leases, which must get
// through while slow queries fill the service's pool. It exists only while it is
// needed, so a Store has nothing to close.
type reserve struct {
	mu    sync.Mutex
	pool  *pgxpool.Pool
	users int
	idle  *time.Timer
}

func (r *reserve) join(ctx context.Context, like *pgxpool.Pool) (*pgxpool.Pool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pool == nil {
		config := like.Config()
		config.MaxConns, config.MinConns, config.MinIdleConns = reserveConns, 0, 0
		pool, err := pgxpool.NewWithConfig(ctx, config)
		if err != nil {
			return nil, err
		}
		r.pool, r.idle = pool, time.AfterFunc(reserveIdle, r.closeIfUnused)
	}
	r.users++
	return r.pool, nil
}

func (r *reserve) leave() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.users--
	r.idle.Reset(reserveIdle)
}

func (r *reserve) closeIfUnused() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.users == 0 && r.pool != nil {
		go r.pool.Close() // it can wait for a connection that is being destroyed
		r.pool = nil
	}
}
