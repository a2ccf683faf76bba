package pgstore

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A SQLStore is a storage.TxStore whose transactions are [*sql.Tx].
type SQLStore struct {
	records
	handle sqltx.Handle
}

// NewSQL returns a store on db, which stays the caller's to close. db is a pool on any
// driver, or the handle that sqlhandle.New made of one. Unless it is limited to one or
// two connections, the store keeps one of them while leases are running.
func NewSQL(db *sql.DB, opts ...Option) *SQLStore {
	if db == nil {
		return nil
	}
	pool := sqltx.NewPool(db)
	return &SQLStore{onOne(sqlPool{pool}, opts), pool.Handle}
}

// A PoolStore is a [SQLStore] on a pgx pool.
type PoolStore struct{ SQLStore }

// OpenSQL returns a store for a service on database/sql, as with GORM, sqlx or sqlc's
// default. Use [PoolStore.DB] for all of the service's queries. Callers share round
// trips, as they do on [New]. pool stays the caller's to close.
func OpenSQL(pool *pgxpool.Pool, opts ...Option) *PoolStore {
	if pool == nil {
		return nil
	}
	p := newPgxPool(pool)
	p.db = stdlib.OpenDBFromPool(pool)
	return &PoolStore{SQLStore{onOne(p, opts), sqltx.Open(p.db)}}
}

// DB returns a handle on the pool, like that of sqlhandle.New. Set limits on the pool, not on this.
func (s *PoolStore) DB() *sql.DB { return s.handle.DB }

// CommitAndClaim implements [storage.HandoverStore].
func (s *PoolStore) CommitAndClaim(ctx context.Context, current storage.Tx[*sql.Tx], w *storage.Write, claim storage.Write, o storage.TxOptions) (storage.Handover[*sql.Tx], error) {
	return commitAndClaim(ctx, current, w, claim, o, s.start)
}

// Begin implements [storage.TxStore].
func (s *SQLStore) Begin(ctx context.Context, scope string, o storage.TxOptions) (storage.Tx[*sql.Tx], error) {
	t, err := s.begin(ctx, scope, o)
	return s.start(ctx, t, err)
}

// Claim implements [storage.TxStore].
func (s *SQLStore) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[*sql.Tx], storage.View, error) {
	tx, views, err := s.ClaimAll(ctx, []storage.Write{claim}, o)
	return tx, views[0], err
}

// ClaimAll implements [storage.BatchStore].
func (s *SQLStore) ClaimAll(ctx context.Context, claims []storage.Write, o storage.TxOptions) (storage.BatchTx[*sql.Tx], []storage.View, error) {
	t, views, err := s.claimAll(ctx, claims, o)
	handle, err := s.start(ctx, t, err)
	return handle, views, err
}

func (s *SQLStore) start(ctx context.Context, t *tx, err error) (storage.BatchTx[*sql.Tx], error) {
	if t == nil {
		return nil, explain(err)
	}
	call := new(sqltx.Tx)
	return s.handle.Start(ctx, call, t.sql, t.config(&call.Tx, s.handle.Pool))
}
