package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

type pgxDriver struct {
	pool    *pgxpool.Pool
	names   *names
	reserve reserve
}

func (d *pgxDriver) acquire(ctx context.Context) (*pgxSession, error) {
	conn, err := d.pool.Acquire(ctx)
	return &pgxSession{conn: conn, names: d.names}, err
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
	return &pgxSession{conn: conn, names: d.names, from: &d.reserve}, nil
}

// expectLease has nothing to prepare: the reserve connects when it is needed.
func (d *pgxDriver) expectLease(*pgxSession, time.Duration) {}

// A pgxSession sends each script in one round trip.
type pgxSession struct {
	conn  *pgxpool.Conn
	names *names
	from  *reserve
}

func (s *pgxSession) exchange(ctx context.Context, script func(*db.Queries)) error {
	_, err := s.send(ctx, func(b *batch, q *db.Queries) {
		b.command(ctx, beginReadCommitted)
		script(q)
		b.command(ctx, "commit")
	})
	return err
}

func (s *pgxSession) alone(ctx context.Context, script func(*db.Queries)) error {
	_, err := s.send(ctx, func(_ *batch, q *db.Queries) { script(q) })
	return err
}

func (s *pgxSession) transact(ctx context.Context, fn func(db.DBTX) error) error {
	return pgx.BeginTxFunc(ctx, s.conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		return fn(&direct{target: tx, names: s.names})
	})
}

func (s *pgxSession) release() {
	s.conn.Release()
	if s.from != nil {
		s.from.leave()
	}
}
