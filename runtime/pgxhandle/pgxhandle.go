package pgxhandle

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/guard"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

// A DB runs each statement in the transaction of its context's call, or on the
// pool if there is none. It fits sqlc's DBTX.
//
// A statement fails if that transaction is over, or is from another pool. Inside a
// transactional call, a write or a batch with another context fails too.
type DB struct{ pool *pgxpool.Pool }

// New returns a handle on pool, which must be the one that the store has.
func New(pool *pgxpool.Pool) *DB { return &DB{pool} }

// Pool returns the pool, to close it or to give it to code that runs outside calls.
func (db *DB) Pool() *pgxpool.Pool { return db.pool }

// Store returns a store on the same pool.
func (db *DB) Store(opts ...pgstore.Option) *pgstore.Store { return pgstore.New(db.pool, opts...) }

// A querier is a pool or a transaction.
type querier interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
}

func (db *DB) choose(ctx context.Context, query string) (context.Context, querier) {
	tx, ok, err := engine.TxOn[pgx.Tx](ctx, db.pool, query)
	if ok {
		return ctx, tx
	}
	if err != nil {
		ctx = guard.Refuse(ctx, err)
	}
	return ctx, db.pool
}

// Exec is [pgxpool.Pool.Exec].
func (db *DB) Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error) {
	ctx, q := db.choose(ctx, query)
	return q.Exec(ctx, query, args...)
}

// Query is [pgxpool.Pool.Query]. Inside a call, close the rows before the next statement.
func (db *DB) Query(ctx context.Context, query string, args ...any) (pgx.Rows, error) {
	ctx, q := db.choose(ctx, query)
	return q.Query(ctx, query, args...)
}

// QueryRow is [pgxpool.Pool.QueryRow].
func (db *DB) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	ctx, q := db.choose(ctx, query)
	return q.QueryRow(ctx, query, args...)
}

// SendBatch is [pgxpool.Pool.SendBatch].
func (db *DB) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	ctx, q := db.choose(ctx, "a batch")
	return q.SendBatch(ctx, b)
}

// CopyFrom is [pgxpool.Pool.CopyFrom].
func (db *DB) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	ctx, q := db.choose(ctx, "COPY")
	return q.CopyFrom(ctx, table, columns, rows)
}

// Begin starts a transaction, or a savepoint inside a call. What a savepoint
// commits becomes lasting when the call commits.
func (db *DB) Begin(ctx context.Context) (pgx.Tx, error) { return db.BeginTx(ctx, pgx.TxOptions{}) }

var levels = map[pgx.TxIsoLevel]sql.IsolationLevel{
	"": sql.LevelDefault, pgx.ReadUncommitted: sql.LevelReadUncommitted, pgx.ReadCommitted: sql.LevelReadCommitted,
	pgx.RepeatableRead: sql.LevelRepeatableRead, pgx.Serializable: sql.LevelSerializable,
}

// BeginTx is [DB.Begin] with options. Inside a call, it fails if they ask for an
// isolation level that the call cannot give, or for what a savepoint cannot do.
func (db *DB) BeginTx(ctx context.Context, o pgx.TxOptions) (pgx.Tx, error) {
	readOnly, query := o.AccessMode == pgx.ReadOnly, "BEGIN"
	if readOnly {
		query = ""
	}
	ctx, q := db.choose(ctx, query)
	call, inCall := q.(pgx.Tx)
	if !inCall {
		return db.pool.BeginTx(ctx, o)
	}
	level, known := levels[pgx.TxIsoLevel(strings.ToLower(string(o.IsoLevel)))]
	if !known || o.BeginQuery != "" || o.CommitQuery != "" || o.DeferrableMode == pgx.Deferrable {
		return nil, errors.New("pgxhandle: inside a call BeginTx makes a savepoint, which cannot be deferrable, or have an unknown level, a BeginQuery or a CommitQuery")
	}
	if guarded, ok := call.(interface {
		BeginNested(context.Context, sql.TxOptions) (pgx.Tx, error)
	}); ok {
		return guarded.BeginNested(ctx, sql.TxOptions{Isolation: level, ReadOnly: readOnly})
	}
	return call.Begin(ctx) // a fake's
}
