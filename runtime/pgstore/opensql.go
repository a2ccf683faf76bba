package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A PoolStore is a storage.TxStore whose transactions are [*sql.Tx], on a pgx pool.
type PoolStore Store

// OpenSQL returns a store for a service on database/sql, as with GORM, sqlx or sqlc's
// default. Use [PoolStore.DB] for all of the service's queries. It makes the round trips
// of [New], and a method cannot commit its transaction. pool stays the caller's to close.
func OpenSQL(pool *pgxpool.Pool, opts ...Option) *PoolStore {
	if pool == nil {
		return nil
	}
	n := newNames(opts)
	d := newPgxDriver(pool, n)
	d.db = sql.OpenDB(connector{stdlib.GetPoolConnector(pool)})
	d.db.SetMaxIdleConns(0) // an idle connection belongs in the pool
	return &PoolStore{onOne[*pgxSession](n, d)}
}

// DB returns the pool as a [*sql.DB]. Set limits on the pool, not on this.
func (s *PoolStore) DB() *sql.DB {
	d, _ := s.only.driver.(*pgxDriver)
	return d.db
}

// Begin implements [storage.TxStore].
func (s *PoolStore) Begin(ctx context.Context, scope string, o storage.TxOptions) (storage.Tx[*sql.Tx], error) {
	tx, err := (*Store)(s).Begin(ctx, scope, o)
	return asSQL(ctx, tx, err)
}

// Claim implements [storage.TxStore].
func (s *PoolStore) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[*sql.Tx], storage.View, error) {
	tx, views, err := s.ClaimAll(ctx, []storage.Write{claim}, o)
	return tx, views[0], err
}

// ClaimAll implements [storage.BatchStore].
func (s *PoolStore) ClaimAll(ctx context.Context, claims []storage.Write, o storage.TxOptions) (storage.BatchTx[*sql.Tx], []storage.View, error) {
	inner, views, err := (*Store)(s).ClaimAll(ctx, claims, o)
	tx, err := asSQL(ctx, inner, err)
	return tx, views, err
}

// CommitAndClaim implements [storage.HandoverStore].
func (s *PoolStore) CommitAndClaim(ctx context.Context, current storage.Tx[*sql.Tx], w *storage.Write, claim storage.Write, o storage.TxOptions) (storage.Handover[*sql.Tx], error) {
	t, ok := current.(*poolTx)
	if !ok || !t.end() {
		return nil, current.Commit(ctx, w)
	}
	next, err := (*Store)(s).CommitAndClaim(ctx, t.tx, w, claim, o)
	if next == nil {
		return nil, err
	}
	return func(ctx context.Context) (storage.Tx[*sql.Tx], storage.View, error) {
		inner, view, err := next(ctx)
		tx, err := asSQL(ctx, inner, err)
		return tx, view, err
	}, nil
}

// A poolTx shows a transaction on pgx as a *sql.Tx, and is the driver's side of that.
type poolTx struct {
	*tx
	handle *sql.Tx
	kept   atomic.Bool // the handle was ended by Commit, and not by Rollback
}

func asSQL(ctx context.Context, inner storage.Tx[pgx.Tx], err error) (storage.BatchTx[*sql.Tx], error) {
	on, ok := inner.(*tx)
	if !ok {
		return nil, err
	}
	t := &poolTx{tx: on}
	if t.handle, err = on.lent.begin(ctx, t); err != nil {
		return nil, errors.Join(explain(err), on.Rollback(ctx))
	}
	return t, nil
}

func (t *poolTx) Handle() *sql.Tx { return t.handle }

// Pool implements [storage.PooledTx].
func (t *poolTx) Pool() any { return t.driver.db }

// end closes the handle's rows and statements, and reports whether its writes may be committed.
func (t *poolTx) end() bool {
	_ = t.handle.Commit() // which the driver refuses
	return t.kept.Load()
}

func (t *poolTx) Commit(ctx context.Context, w *storage.Write) error {
	return t.CommitAll(ctx, sqltx.Writes(w))
}

func (t *poolTx) CommitAll(ctx context.Context, ws []storage.Write) error {
	if !t.end() {
		return errors.Join(explain(storage.ErrTxAborted), t.tx.Rollback(ctx))
	}
	return t.tx.CommitAll(ctx, ws)
}

func (t *poolTx) Rollback(ctx context.Context) error {
	t.end()
	return t.tx.Rollback(ctx)
}
