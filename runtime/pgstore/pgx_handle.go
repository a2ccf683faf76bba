package pgstore

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var errNotYours = errors.New("pgstore: a method must not end its transaction; it is committed when the method returns")

// A guard stands between a method and its connection. Without it, a handle
// kept too long would act on the next request's transaction.
type guard struct {
	mu         sync.Mutex // held during each use of the connection
	closed     bool       // the method has returned
	ended      bool       // it sent COMMIT or ROLLBACK as SQL
	lentInner  bool       // it holds something that bypasses the guard
	conflict   error      // a serialization failure or deadlock that it was given
	savepoints int        // how many it has made
}

func (g *guard) close(conn *pgx.Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ended = g.ended || conn.PgConn().TxStatus() == txIdle
	g.closed = true
}

// see remembers an error that makes the method's answer unfit to store, even if
// the method turns it into one of its own. g.mu must be held.
func (g *guard) see(err error) {
	if isConflict(err) {
		g.conflict = err
	}
}

func (g *guard) pass(err error) error {
	if err != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		if !g.closed {
			g.see(err)
		}
	}
	return err
}

// A handle is the pgx.Tx that a method gets, or a savepoint within it.
type handle struct {
	guard *guard
	inner pgx.Tx
	root  bool
}

// use calls fn with the transaction, or with a closed one if that is over.
func use[T any](h *handle, fn func(pgx.Tx) (T, error)) (T, error) {
	g := h.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed && h.inner.Conn().PgConn().TxStatus() == txIdle {
		g.ended = true
	}
	if g.closed || g.ended {
		var b pgx.Batch
		b.BeginTx(pgx.TxOptions{})
		return fn(pgx.FailedBatchResults(&b, pgx.ErrTxClosed).Tx())
	}
	v, err := fn(h.inner)
	g.see(err)
	return v, err
}

func (h *handle) Begin(ctx context.Context) (pgx.Tx, error) {
	inner, err := use(h, func(tx pgx.Tx) (pgx.Tx, error) {
		if !h.guard.closed {
			h.guard.savepoints++
		}
		return tx.Begin(ctx)
	})
	if err != nil {
		return nil, err
	}
	return &handle{guard: h.guard, inner: inner}, nil
}

func (h *handle) Commit(ctx context.Context) error { return h.end(ctx, pgx.Tx.Commit) }

func (h *handle) Rollback(ctx context.Context) error { return h.end(ctx, pgx.Tx.Rollback) }

func (h *handle) end(ctx context.Context, how func(pgx.Tx, context.Context) error) error {
	if h.root {
		return errNotYours
	}
	_, err := use(h, func(tx pgx.Tx) (struct{}, error) { return struct{}{}, how(tx, ctx) })
	return err
}

func (h *handle) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return use(h, func(tx pgx.Tx) (pgconn.CommandTag, error) {
		tag, err := tx.Exec(ctx, sql, args...)
		if tag.String() == "COMMIT" { // AND CHAIN leaves the connection in a transaction
			h.guard.ended = true
		}
		return tag, err
	})
}

func (h *handle) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	rows, err := use(h, func(tx pgx.Tx) (pgx.Rows, error) { return tx.Query(ctx, sql, args...) })
	return guardedRows{rows, h.guard}, err
}

func (h *handle) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	row, _ := use(h, func(tx pgx.Tx) (pgx.Row, error) { return tx.QueryRow(ctx, sql, args...), nil })
	return guardedRow{row, h.guard}
}

func (h *handle) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	results, _ := use(h, func(tx pgx.Tx) (pgx.BatchResults, error) { return tx.SendBatch(ctx, b), nil })
	return guardedResults{results, h.guard}
}

func (h *handle) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	return use(h, func(tx pgx.Tx) (int64, error) { return tx.CopyFrom(ctx, table, columns, rows) })
}

func (h *handle) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	return use(h, func(tx pgx.Tx) (*pgconn.StatementDescription, error) { return tx.Prepare(ctx, name, sql) })
}

func (h *handle) LargeObjects() pgx.LargeObjects {
	objects, _ := use(h, func(tx pgx.Tx) (pgx.LargeObjects, error) {
		if !h.guard.closed {
			h.guard.lentInner = true
		}
		return tx.LargeObjects(), nil
	})
	return objects
}

// Conn returns nil once the method has returned.
func (h *handle) Conn() *pgx.Conn {
	conn, _ := use(h, func(tx pgx.Tx) (*pgx.Conn, error) { return tx.Conn(), nil })
	return conn
}

type guardedRows struct {
	pgx.Rows
	guard *guard
}

func (r guardedRows) Err() error { return r.guard.pass(r.Rows.Err()) }

type guardedRow struct {
	row   pgx.Row
	guard *guard
}

func (r guardedRow) Scan(dest ...any) error { return r.guard.pass(r.row.Scan(dest...)) }

type guardedResults struct {
	pgx.BatchResults
	guard *guard
}

func (r guardedResults) Close() error { return r.guard.pass(r.BatchResults.Close()) }
