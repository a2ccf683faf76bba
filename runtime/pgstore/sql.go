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
	transactions[*sql.Tx]
	handle sqltx.Handle
}

func newSQLStore(r *records, h sqltx.Handle) *SQLStore {
	start := func(ctx context.Context, t *tx) (storage.BatchTx[*sql.Tx], error) {
		call := new(sqltx.Tx)
		return h.Start(ctx, call, t.sql, t.config(&call.Tx, h.Pool))
	}
	return &SQLStore{transactions[*sql.Tx]{r, start}, h}
}

// NewSQL returns a store on db, which stays the caller's to close. db is a pool on any
// driver, or the handle that sqlhandle.New made of one. Unless it is limited to one or
// two connections, the store keeps one of them while leases are running.
func NewSQL(db *sql.DB, opts ...Option) *SQLStore {
	if db == nil {
		return nil
	}
	pool := sqltx.NewPool(db)
	return newSQLStore(onOne(sqlPool{pool}, opts), pool.Handle)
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
	return &PoolStore{*newSQLStore(onOne(p, opts), sqltx.Open(p.db))}
}

// DB returns a handle on the pool, like that of sqlhandle.New. Set limits on the pool, not on this.
func (s *PoolStore) DB() *sql.DB { return s.handle.DB }

// CommitAndClaim implements [storage.HandoverStore].
func (s *PoolStore) CommitAndClaim(ctx context.Context, current storage.Tx[*sql.Tx], w *storage.Write, claim storage.Write, o storage.TxOptions) (storage.Handover[*sql.Tx], error) {
	return s.commitAndClaim(ctx, current, w, claim, o)
}
