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

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

const (
	reserveConns = 2
	reserveIdle  = 10 * time.Second
)

var errOpaquePool = errors.New("the store cannot read the settings of a pool from pgxpool.New2; use pgxpool.New or NewWithConfig")

type pgxDriver struct {
	pool    *pgxpool.Pool
	names   *names
	claims  int
	hooked  bool    // the pool prepares a connection for each user, perhaps by its context
	simple  bool    // a batch is one text, which the server can refuse as a whole
	opaque  bool    // the pool's Config tells nothing, and NewWithConfig would panic on it
	db      *sql.DB // that of OpenSQL, through which connections are then taken
	reserve func() (*pgxpool.Pool, error)
}

func newPgxDriver(pool *pgxpool.Pool, n *names) *pgxDriver {
	config := pool.Config()
	d := &pgxDriver{pool: pool, names: n, claims: max(1, int(config.MaxConns)-1)}
	d.hooked = config.PrepareConn != nil || config.BeforeAcquire != nil || config.AfterRelease != nil //nolint:staticcheck // services still set it
	d.simple = config.ConnConfig.DefaultQueryExecMode == pgx.QueryExecModeSimpleProtocol
	d.opaque = config.ConnConfig.DialFunc == nil
	d.reserve = sync.OnceValues(d.openReserve)
	return d
}

// openReserve makes a small pool for the writes of running leases, which must get
// through while slow queries fill the service's. It has connections only while they
// are needed, and ends with d, so a Store has nothing to close.
func (d *pgxDriver) openReserve() (*pgxpool.Pool, error) {
	if d.opaque {
		return nil, errOpaquePool
	}
	config := d.pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = reserveConns, 0, 0
	config.MaxConnIdleTime, config.HealthCheckPeriod = reserveIdle, reserveIdle/5
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err == nil {
		runtime.AddCleanup(d, func(pool *pgxpool.Pool) { go pool.Close() }, pool) // Close can wait
	}
	return pool, err
}

func (d *pgxDriver) capacity() storage.Capacity {
	return storage.Capacity{Pool: d.pool, Claims: d.claims, Grouped: d.shares()}
}

func (d *pgxDriver) shares() bool { return !d.hooked }

func (d *pgxDriver) acquire(ctx context.Context) (*pgxSession, error) {
	if d.opaque {
		return nil, errOpaquePool
	}
	if d.db == nil {
		return d.session(ctx, d.pool)
	}
	lent, err := borrow(ctx, d.db)
	if err != nil {
		return nil, err
	}
	conn := lent.driver.Conn()
	return &pgxSession{driver: d, lent: lent, conn: conn, monitor: monitorPgx(conn.PgConn())}, nil
}

func (d *pgxDriver) spare(ctx context.Context) (*pgxSession, error) {
	pool, err := d.reserve()
	if err != nil {
		return nil, err
	}
	return d.session(ctx, pool)
}

func (d *pgxDriver) session(ctx context.Context, pool *pgxpool.Pool) (*pgxSession, error) {
	pooled, err := pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &pgxSession{driver: d, pooled: pooled, conn: pooled.Conn(), monitor: monitorPgx(pooled.Conn().PgConn())}, nil
}

// expectLease has nothing to prepare: the reserve connects when it is needed.
func (d *pgxDriver) expectLease(*pgxSession, time.Duration) {}

// A pgxSession sends each script in one round trip.
type pgxSession struct {
	driver  *pgxDriver
	pooled  *pgxpool.Conn // or else lent
	lent    *lentConn
	conn    *pgx.Conn
	monitor *monitor

	handovers     int
	firstHandover time.Time
}

func (s *pgxSession) exchange(ctx context.Context, script func(*db.Queries)) error {
	return s.send(ctx, func(b *batch, q *db.Queries) {
		b.command(ctx, beginReadCommitted)
		script(q)
		b.command(ctx, "COMMIT")
	})
}

func (s *pgxSession) alone(ctx context.Context, script func(*db.Queries)) error {
	return s.send(ctx, func(_ *batch, q *db.Queries) { script(q) })
}

func (s *pgxSession) transact(ctx context.Context, fn func(db.DBTX) error) error {
	return pgx.BeginTxFunc(ctx, s.conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		return fn(qualifiedTx{tx, s.driver.names})
	})
}

func (s *pgxSession) durably(ctx context.Context, commit func(context.Context) error) error {
	return s.monitor.confirmPgx(ctx, commit)
}

// splitsStatements leaves that to the pool's query mode.
func (s *pgxSession) splitsStatements(int32) bool { return false }

func (s *pgxSession) ask(ctx context.Context, query string) (answer bool, err error) {
	err = s.conn.QueryRow(ctx, query, pgx.QueryExecModeExec).Scan(&answer)
	return answer, err
}

func (s *pgxSession) watcher() *monitor { return s.monitor }

func (s *pgxSession) release() {
	if s.lent != nil {
		s.lent.release()
	} else {
		s.pooled.Release()
	}
}

// abandon frees the connection's place in the pool. A method may be using the
// connection, so this touches only the socket.
func (s *pgxSession) abandon() {
	if _ = s.conn.PgConn().Conn().Close(); s.lent != nil {
		go s.lent.release()
	} else {
		s.pooled.Hijack()
	}
}
