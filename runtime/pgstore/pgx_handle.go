package pgstore

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var (
	errNotYours = errors.New("pgstore: a method must not end its transaction; it is committed when the method returns")
	errCopying  = errors.New("pgstore: the transaction is busy with CopyFrom, whose source cannot use it")
)

// A guard stands between a method and its connection. Without it, a handle
// kept too long would act on the next request's transaction.
type guard struct {
	conn   *pgx.Conn
	turn   chan struct{} // full during each use of the connection
	closed chan struct{} // closed once the method has returned, or is overdue

	returned   atomic.Bool
	copying    atomic.Bool
	ended      atomic.Bool // the method got a COMMIT or ROLLBACK past the guard
	refused    atomic.Bool // it tried to send one as SQL
	lentInner  atomic.Bool // it holds something that bypasses the guard
	uses       atomic.Int64
	savepoints atomic.Int64
}

func (g *guard) isClosed() bool {
	select {
	case <-g.closed:
		return true
	default:
		return false
	}
}

// take waits for the turn, until ctx ends or stop is closed.
func (g *guard) take(ctx context.Context, stop <-chan struct{}) error {
	select {
	case g.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case g.turn <- struct{}{}:
		return nil
	case <-stop:
		return pgx.ErrTxClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// over reports whether the method has ended the transaction. The caller has the turn.
func (g *guard) over() bool {
	if g.conn.PgConn().TxStatus() == txIdle {
		g.ended.Store(true)
	}
	return g.ended.Load()
}

// A handle is the pgx.Tx that a method gets, or a savepoint within it.
type handle struct {
	guard *guard
	inner pgx.Tx
	root  bool
}

// use calls fn when the connection is free, unless one of the statements that fn
// sends would end the transaction.
func use[T any](ctx context.Context, h *handle, fn func() (T, error), statements ...string) (none T, _ error) {
	g := h.guard
	g.uses.Add(1)
	if slices.ContainsFunc(statements, endsTransaction) {
		g.refused.Store(true)
		return none, errNotYours
	}
	if g.copying.Load() {
		return none, errCopying
	}
	if err := g.take(ctx, g.closed); err != nil {
		return none, err
	}
	defer func() { <-g.turn }()
	if g.isClosed() || g.over() {
		return none, pgx.ErrTxClosed
	}
	return fn()
}

// failed returns results whose every part reports err.
func failed(err error) pgx.BatchResults {
	var b pgx.Batch
	b.BeginTx(pgx.TxOptions{})
	return pgx.FailedBatchResults(&b, err)
}

func (h *handle) Begin(ctx context.Context) (pgx.Tx, error) {
	inner, err := use(ctx, h, func() (pgx.Tx, error) {
		h.guard.savepoints.Add(1)
		return h.inner.Begin(ctx)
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
	_, err := use(ctx, h, func() (struct{}, error) { return struct{}{}, how(h.inner, ctx) })
	return err
}

func (h *handle) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return use(ctx, h, func() (pgconn.CommandTag, error) {
		tag, err := h.inner.Exec(ctx, sql, args...)
		if tag.String() == "COMMIT" { // prepared under a name, and perhaps with AND CHAIN
			h.guard.ended.Store(true)
		}
		return tag, err
	}, sql)
}

func (h *handle) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	rows, err := use(ctx, h, func() (pgx.Rows, error) { return h.inner.Query(ctx, sql, args...) }, sql)
	if rows == nil {
		return failed(err).Query()
	}
	return rows, err
}

func (h *handle) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	row, err := use(ctx, h, func() (pgx.Row, error) { return h.inner.QueryRow(ctx, sql, args...), nil }, sql)
	if err != nil {
		return failed(err).QueryRow()
	}
	return row
}

func (h *handle) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	statements := make([]string, b.Len())
	for i, q := range b.QueuedQueries {
		statements[i] = q.SQL
	}
	results, err := use(ctx, h, func() (pgx.BatchResults, error) { return h.inner.SendBatch(ctx, b), nil }, statements...)
	if err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	return results
}

func (h *handle) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	return use(ctx, h, func() (int64, error) {
		h.guard.copying.Store(true)
		defer h.guard.copying.Store(false)
		return h.inner.CopyFrom(ctx, table, columns, rows)
	})
}

func (h *handle) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	return use(ctx, h, func() (*pgconn.StatementDescription, error) { return h.inner.Prepare(ctx, name, sql) }, sql)
}

func (h *handle) LargeObjects() pgx.LargeObjects {
	h.guard.uses.Add(1)
	h.guard.lentInner.Store(true) // before the check, so that a closing transaction sees it
	if h.guard.isClosed() || h.guard.ended.Load() {
		return failed(pgx.ErrTxClosed).Tx().LargeObjects()
	}
	return h.inner.LargeObjects()
}

// Conn returns nil once the method has returned. An overdue method gets the
// connection, which is closed by then.
func (h *handle) Conn() *pgx.Conn {
	if h.guard.uses.Add(1); h.guard.returned.Load() {
		return nil
	}
	return h.guard.conn
}
