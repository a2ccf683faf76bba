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
	return &pgxSession{pooled: pooled, conn: conn, kit: kitOf(conn), monitor: monitorPgx(conn.PgConn()), names: d.names, from: from}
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

// A kit is what stores keep with a connection, for as long as it lives.
type kit struct {
	tx         pgx.Tx // see [pgxSession.lend]
	savepoints int    // made through tx
}

// maxSavepoints is when a kit's tx is replaced. It numbers its savepoints, and each
// new name is a new entry in pg_stat_statements.
const maxSavepoints = 32

func kitOf(conn *pgx.Conn) *kit {
	const name = "idemgen"
	data := conn.PgConn().CustomData()
	k, ok := data[name].(*kit)
	if !ok {
		k = new(kit)
		data[name] = k
	}
	return k
}

// A pgxSession sends each script in one round trip.
type pgxSession struct {
	pooled  *pgxpool.Conn
	conn    *pgx.Conn
	monitor *monitor
	kit     *kit
	names   *names
	from    *reserve
}

// lend returns the pgx.Tx for the connection's next transaction. Only pgx can
// make one, which takes a round trip, and it does not notice a BEGIN or COMMIT
// that others send. So one, begun with an empty statement, serves them all.
func (s *pgxSession) lend(ctx context.Context) (_ pgx.Tx, err error) {
	if s.kit.tx == nil {
		s.kit.tx, err = s.conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: ";"})
	}
	return s.kit.tx, err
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
