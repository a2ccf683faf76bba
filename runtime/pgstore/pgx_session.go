package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

type pgxDriver struct {
	pool    *pgxpool.Pool
	names   *names
	claims  int
	reserve reserve
}

func newPgxDriver(pool *pgxpool.Pool, n *names) *pgxDriver {
	return &pgxDriver{pool: pool, names: n, claims: max(1, int(pool.Stat().MaxConns())-1)}
}

func (d *pgxDriver) capacity() storage.Capacity {
	return storage.Capacity{Pool: d.pool, Claims: d.claims}
}

func (d *pgxDriver) session(pooled *pgxpool.Conn, from *reserve) *pgxSession {
	conn := pooled.Conn()
	return &pgxSession{pooled: pooled, conn: conn, monitor: monitorPgx(conn.PgConn()), names: d.names, from: from}
}

func (d *pgxDriver) acquire(ctx context.Context) (*pgxSession, error) {
	conn, err := d.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return d.session(conn, nil), nil
}

func (d *pgxDriver) spare(ctx context.Context) (*pgxSession, error) {
	pool, err := d.reserve.join(ctx, d.pool)
	if err != nil {
		return nil, err
	}
	conn, err := pool.Acquire(ctx)
	if err != nil {
		d.reserve.leave()
		return nil, err
	}
	return d.session(conn, &d.reserve), nil
}

// expectLease has nothing to prepare: the reserve connects when it is needed.
func (d *pgxDriver) expectLease(*pgxSession, time.Duration) {}

// A pgxSession sends each script in one round trip.
type pgxSession struct {
	pooled  *pgxpool.Conn
	conn    *pgx.Conn
	monitor *monitor
	names   *names
	from    *reserve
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
		return fn(&direct{target: tx, names: s.names})
	})
}

func (s *pgxSession) durably(ctx context.Context, commit func(context.Context) error) error {
	return s.monitor.confirmPgx(ctx, commit)
}

// splitsStatements leaves that to the pool's query mode.
func (s *pgxSession) splitsStatements(int32) bool { return false }

func (s *pgxSession) release() {
	s.pooled.Release()
	if s.from != nil {
		s.from.leave()
	}
}
