// Package pgxhandle lets a repository that was written for a pgx pool take part
// in a call's transaction. Give it a [DB] in place of the pool.
package pgxhandle

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/handle"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

// A DB runs each statement in the transaction of its context's call, or on the
// pool if there is none. It fits sqlc's DBTX.
//
// A statement fails if that transaction is over, or is from another pool.
type DB struct{ pool *pgxpool.Pool }

// New returns a handle on pool, which must be the one that the store has.
func New(pool *pgxpool.Pool) *DB { return &DB{pool} }

// Pool returns the pool, to close it or to give it to code that runs outside calls.
func (db *DB) Pool() *pgxpool.Pool { return db.pool }

// Store returns a store on the same pool.
func (db *DB) Store(opts ...pgstore.Option) *pgstore.Store { return pgstore.New(db.pool, opts...) }

// A querier is a pool or a transaction.
type querier interface {
	Begin(context.Context) (pgx.Tx, error)
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
}

func (db *DB) choose(ctx context.Context) (context.Context, querier) {
	tx, ok, err := engine.TxOn[pgx.Tx](ctx, db.pool)
	if ok {
		return ctx, tx
	}
	if err != nil {
		ctx = handle.Refuse(ctx, err)
	}
	return ctx, db.pool
}

// Exec is [pgxpool.Pool.Exec].
func (db *DB) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	ctx, q := db.choose(ctx)
	return q.Exec(ctx, sql, args...)
}

// Query is [pgxpool.Pool.Query]. Inside a call, close the rows before the next statement.
func (db *DB) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	ctx, q := db.choose(ctx)
	return q.Query(ctx, sql, args...)
}

// QueryRow is [pgxpool.Pool.QueryRow].
func (db *DB) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	ctx, q := db.choose(ctx)
	return q.QueryRow(ctx, sql, args...)
}

// SendBatch is [pgxpool.Pool.SendBatch].
func (db *DB) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	ctx, q := db.choose(ctx)
	return q.SendBatch(ctx, b)
}

// CopyFrom is [pgxpool.Pool.CopyFrom].
func (db *DB) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	ctx, q := db.choose(ctx)
	return q.CopyFrom(ctx, table, columns, rows)
}

// Begin starts a transaction, or a savepoint inside a call. What a savepoint
// commits becomes lasting when the call commits.
func (db *DB) Begin(ctx context.Context) (pgx.Tx, error) {
	ctx, q := db.choose(ctx)
	return q.Begin(ctx)
}

// BeginTx is [DB.Begin] with options. Inside a call, it fails if they ask for a
// stricter isolation level than the call has, or for what a savepoint cannot do.
func (db *DB) BeginTx(ctx context.Context, o pgx.TxOptions) (pgx.Tx, error) {
	ctx, q := db.choose(ctx)
	call, inCall := q.(pgx.Tx)
	if !inCall {
		return db.pool.BeginTx(ctx, o)
	}
	if o.BeginQuery != "" || o.CommitQuery != "" || o.DeferrableMode == pgx.Deferrable {
		return nil, errors.New("pgxhandle: inside a call BeginTx makes a savepoint, which cannot be deferrable or have a BeginQuery or CommitQuery")
	}
	err := handle.CheckIsolation(string(o.IsoLevel), func(level *string) error { return call.QueryRow(ctx, handle.ShowIsolation).Scan(level) })
	if err != nil {
		return nil, err
	}
	tx, err := call.Begin(ctx)
	if err == nil && o.AccessMode == pgx.ReadOnly {
		if _, err := tx.Exec(ctx, handle.SetReadOnly); err != nil {
			return nil, errors.Join(err, tx.Rollback(ctx))
		}
	}
	return tx, err
}
