// Package sqlhandle lets a repository that was written for a [*sql.DB] take part
// in a call's transaction. Give it a [DB] in place of the pool.
package sqlhandle

import (
	"context"
	"database/sql"
	"sync/atomic"

	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/handle"
)

// A DB runs each statement in the transaction of its context's call, or on the
// pool if there is none. It fits sqlc's DBTX. It has no methods without a
// context, since they could not find the call.
//
// A statement fails if that transaction is over, or is from another pool.
type DB struct {
	pool  *sql.DB
	mysql atomic.Pointer[bool] // nil until it has mattered
}

// New returns a handle on pool, which must be the one that pgstore.NewSQL or
// mysqlstore.New has, or the DB of pgstore.OpenSQL or of a sqlitestore.
func New(pool *sql.DB) *DB { return &DB{pool: pool} }

// A querier is a pool or a transaction.
type querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

func (db *DB) choose(ctx context.Context) (context.Context, querier) {
	tx, ok, err := engine.TxOn[*sql.Tx](ctx, db.pool)
	if ok {
		return ctx, tx
	}
	if err != nil {
		ctx = handle.Refuse(ctx, err)
	}
	return ctx, db.pool
}

// ExecContext is [sql.DB.ExecContext].
func (db *DB) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	ctx, q := db.choose(ctx)
	return q.ExecContext(ctx, query, args...)
}

// QueryContext is [sql.DB.QueryContext]. Inside a call, close the rows before the next statement.
func (db *DB) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	ctx, q := db.choose(ctx)
	return q.QueryContext(ctx, query, args...)
}

// QueryRowContext is [sql.DB.QueryRowContext].
func (db *DB) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	ctx, q := db.choose(ctx)
	return q.QueryRowContext(ctx, query, args...)
}

// PrepareContext is [sql.DB.PrepareContext]. The statement belongs to the
// transaction or the pool that ctx leads to, whatever context it later runs with.
func (db *DB) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	ctx, q := db.choose(ctx)
	return q.PrepareContext(ctx, query)
}
