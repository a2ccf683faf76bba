package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A pool gives sessions.
type pool interface {
	// acquire takes a spare connection once patience has passed, unless that is zero.
	acquire(ctx context.Context, patience time.Duration) (*session, error)
	// capacity is Grouped if one caller's statements may go on a connection that was taken for another.
	capacity() storage.Capacity
}

// A sqlPool is that of [NewSQL].
type sqlPool struct{ *sqltx.Pool }

func (p sqlPool) acquire(ctx context.Context, patience time.Duration) (*session, error) {
	conn, err := p.Take(ctx, patience)
	if err != nil {
		return nil, err
	}
	return sqlSession(conn, p.Put)
}

// capacity is not Grouped, since a driver may set a connection up from the context, and need not know arrays.
func (p sqlPool) capacity() storage.Capacity { return p.Capacity(false) }

const (
	reserveConns = 2
	reserveIdle  = 10 * time.Second
)

var errOpaquePool = errors.New("the store cannot read the settings of a pool from pgxpool.New2; use pgxpool.New or NewWithConfig")

type pgxPool struct {
	*pgxpool.Pool
	claims  int
	hooked  bool    // the pool prepares a connection for each user, perhaps by its context
	simple  bool    // a batch is one text, which the server can refuse as a whole
	opaque  bool    // the pool's Config tells nothing, and NewWithConfig would panic on it
	db      *sql.DB // for OpenSQL, whose connections are taken through it
	reserve func() (*pgxpool.Pool, error)
}

func newPgxPool(pool *pgxpool.Pool) *pgxPool {
	config := pool.Config()
	p := &pgxPool{Pool: pool, claims: max(1, int(config.MaxConns)-1)}
	p.hooked = config.PrepareConn != nil || config.BeforeAcquire != nil || config.AfterRelease != nil //nolint:staticcheck // services still set it
	p.simple = config.ConnConfig.DefaultQueryExecMode == pgx.QueryExecModeSimpleProtocol
	p.opaque = config.ConnConfig.DialFunc == nil
	p.reserve = sync.OnceValues(p.openReserve)
	return p
}

// openReserve makes a small pool for the writes of running leases, which must get
// through while slow queries fill the service's. It has connections only while they
// are needed, and ends with p, so a Store has nothing to close.
func (p *pgxPool) openReserve() (*pgxpool.Pool, error) {
	config := p.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = reserveConns, 0, 0
	config.MaxConnIdleTime, config.HealthCheckPeriod = reserveIdle, reserveIdle/5
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err == nil {
		runtime.AddCleanup(p, func(pool *pgxpool.Pool) { go pool.Close() }, pool) // Close can wait
	}
	return pool, err
}

func (p *pgxPool) capacity() storage.Capacity {
	return storage.Capacity{Pool: p.Pool, Claims: p.claims, Grouped: !p.hooked}
}

func (p *pgxPool) acquire(ctx context.Context, patience time.Duration) (*session, error) {
	if p.opaque {
		return nil, errOpaquePool
	} else if patience == 0 {
		return p.take(ctx)
	}
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/4)
	}
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s, err := p.take(brief)
	if err == nil || brief.Err() == nil || ctx.Err() != nil {
		return s, err
	}
	reserve, err := p.reserve()
	if err != nil {
		return nil, err
	}
	return pgxSession(ctx, reserve)
}

func (p *pgxPool) take(ctx context.Context) (*session, error) {
	if p.db == nil {
		return pgxSession(ctx, p.Pool)
	}
	conn, err := p.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	return sqlSession(conn, func(conn *sql.Conn, _ time.Duration) { _ = conn.Close() })
}
