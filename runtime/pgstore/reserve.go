package pgstore

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	reserveConns = 2
	reserveIdle  = 10 * time.Second

	// How long a write waits for the service's pool before it turns to the reserve.
	// Completions wait longer, so that under plain load they do not crowd renewals out.
	renewPatience  = 20 * time.Millisecond
	finishPatience = 500 * time.Millisecond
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

func (s *Store) acquireForLease(ctx context.Context, patience time.Duration) (*pgx.Conn, func(), error) {
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/4)
	}
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := s.pool.Acquire(brief)
	if err == nil {
		return conn.Conn(), conn.Release, nil
	}
	if brief.Err() == nil || ctx.Err() != nil {
		return nil, nil, err
	}
	pool, err := s.reserve.join(ctx, s.pool)
	if err != nil {
		return nil, nil, err
	}
	if conn, err = pool.Acquire(ctx); err != nil {
		s.reserve.leave()
		return nil, nil, err
	}
	return conn.Conn(), func() {
		conn.Release()
		s.reserve.leave()
	}, nil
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
