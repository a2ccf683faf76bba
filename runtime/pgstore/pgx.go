package pgstore

import (
	"context"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/internal/guard"
	"github.com/idemgen/idemgen/runtime/storage"
)

// CommitAndClaim implements [storage.HandoverStore].
func (s *Store) CommitAndClaim(ctx context.Context, current storage.Tx[pgx.Tx], w *storage.Write, claim storage.Write, o storage.TxOptions) (storage.Handover[pgx.Tx], error) {
	return s.commitAndClaim(ctx, current, w, claim, o)
}

// A pgxTx is a transaction whose method takes a pgx.Tx.
type pgxTx struct {
	guard.Tx
	tx   *tx
	conn *pgx.Conn
	pool *pgxpool.Pool // makes the rows and results that report a refusal
	root handle

	savepoints atomic.Int64
	objects    pgx.Tx // pgx's own, which only its large objects use
}

func startPgx(_ context.Context, t *tx) (storage.BatchTx[pgx.Tx], error) {
	pool, _ := t.database.pool.(*pgxPool)
	p := &pgxTx{tx: t, conn: t.conn, pool: pool.Pool}
	p.root.call = p
	p.Start(t.config(&p.Tx, pool.Pool), (*pgxDriver)(p))
	return p, nil
}

// Handle implements [storage.Tx].
func (p *pgxTx) Handle() pgx.Tx { return &p.root }

// A pgxDriver is the [guard.Driver] of pgx.
type pgxDriver pgxTx

func (*pgxDriver) Closed() error { return pgx.ErrTxClosed }

func (p *pgxDriver) Send(ctx context.Context, statement string) error {
	_, err := p.conn.Exec(ctx, statement)
	return err
}

// Free closes the large objects, which could otherwise act on the next request's transaction.
func (p *pgxDriver) Free(ctx context.Context, ending bool) {
	if ending && p.objects != nil {
		_ = p.objects.Commit(ctx) // which sends noStatement; if that fails, so does what follows
	}
}
