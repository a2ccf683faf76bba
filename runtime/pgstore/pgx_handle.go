package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/internal/guard"
)

// A handle is the pgx.Tx that a method gets, or a savepoint within it.
type handle struct {
	call      *pgxTx
	nested    *guard.Nested // that it is, or is in
	savepoint string        // if it is from Begin
	finished  atomic.Bool   // that savepoint is released or rolled back
}

var errBusy = errors.New("pgstore: the transaction is busy with open rows, a batch or CopyFrom; finish that before the next statement")

func (h *handle) enter(ctx context.Context, statements ...string) error {
	switch {
	case h.call.tx.reader.Load() != nil: // the source of a CopyFrom would wait for its own turn
		return errBusy
	case h.finished.Load():
		return pgx.ErrTxClosed
	}
	return h.call.Enter(ctx, h.nested, statements...)
}

func (h *handle) Begin(ctx context.Context) (pgx.Tx, error) {
	name := "sp_" + strconv.FormatInt(h.call.savepoints.Add(1), 10)
	if _, err := h.Exec(ctx, "SAVEPOINT "+name); err != nil {
		return nil, err
	}
	return &handle{call: h.call, nested: h.nested, savepoint: name}, nil
}

// BeginNested is for package pgxhandle. It makes the savepoint that stands in for a transaction on the pool.
func (h *handle) BeginNested(ctx context.Context, o sql.TxOptions) (pgx.Tx, error) {
	nested, err := h.call.Begin(ctx, o)
	if err != nil {
		return nil, err
	}
	return &handle{call: h.call, nested: nested}, nil
}

func (h *handle) Commit(ctx context.Context) error {
	return h.end(ctx, "RELEASE SAVEPOINT ", (*guard.Nested).Commit)
}

func (h *handle) Rollback(ctx context.Context) error {
	return h.end(ctx, "ROLLBACK TO SAVEPOINT ", (*guard.Nested).Rollback)
}

func (h *handle) end(ctx context.Context, command string, endNested func(*guard.Nested, context.Context) error) error {
	switch {
	case h.savepoint != "":
		defer h.finished.Store(true)
		_, err := h.Exec(context.WithoutCancel(ctx), command+h.savepoint) // or its writes would commit with the call
		return err
	case h.nested != nil:
		return endNested(h.nested, ctx)
	}
	return guard.ErrNotYours
}

func (h *handle) Exec(ctx context.Context, sql string, args ...any) (tag pgconn.CommandTag, err error) {
	if err := h.enter(ctx, sql); err != nil {
		return tag, err
	}
	defer func() { err = h.call.Leave(err) }()
	return h.call.conn.Exec(ctx, sql, args...)
}

func (h *handle) Query(ctx context.Context, sql string, args ...any) (_ pgx.Rows, err error) {
	if err := h.enter(ctx, sql); err != nil {
		return h.call.pool.Query(guard.Refuse(ctx, err), sql)
	}
	defer func() { err = h.call.Leave(err) }()
	rows, err := h.call.conn.Query(ctx, sql, args...)
	return &guardedRows{rows, h.call.lend()}, err
}

func (h *handle) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if err := h.enter(ctx, sql); err != nil {
		return h.call.pool.QueryRow(guard.Refuse(ctx, err), sql)
	}
	defer func() { _ = h.call.Leave(nil) }()
	return &guardedRow{h.call.conn.QueryRow(ctx, sql, args...), h.call.lend()}
}

func (h *handle) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	statements := make([]string, b.Len())
	for i, q := range b.QueuedQueries {
		statements[i] = q.SQL
	}
	if err := h.enter(ctx, statements...); err != nil {
		return h.call.pool.SendBatch(guard.Refuse(ctx, err), b)
	}
	defer func() { _ = h.call.Leave(nil) }()
	return &guardedResults{h.call.conn.SendBatch(ctx, b), h.call.lend()}
}

func (h *handle) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (_ int64, err error) {
	if err := h.enter(ctx, "INSERT"); err != nil {
		return 0, err
	}
	defer func() { err = h.call.Leave(err) }()
	h.call.tx.reader.Store(&reader{h.call})
	defer h.call.tx.reader.Store(nil)
	return h.call.conn.CopyFrom(ctx, table, columns, rows)
}

func (h *handle) Prepare(ctx context.Context, name, sql string) (_ *pgconn.StatementDescription, err error) {
	if err = h.call.Check(sql); err == nil {
		err = h.enter(ctx)
	}
	if err != nil {
		return nil, err
	}
	defer func() { err = h.call.Leave(err) }()
	return h.call.conn.Prepare(ctx, name, sql)
}

const noStatement = "-- large objects"

// LargeObjects can only come from a transaction of pgx's own, so it makes one that
// neither begins nor commits anything. If the connection is broken or busy, or the method has
// returned, the objects are a zero value, which panics when it is used.
func (h *handle) LargeObjects() (objects pgx.LargeObjects) {
	ctx, call := context.Background(), h.call
	err := h.enter(ctx)
	if err != nil {
		return objects
	}
	defer func() { _ = call.Leave(err) }()
	if call.objects == nil {
		if call.objects, err = call.conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: noStatement, CommitQuery: noStatement}); err != nil {
			return objects
		}
	}
	return call.objects.LargeObjects()
}

// Conn returns nil once the method has returned or is overdue.
func (h *handle) Conn() *pgx.Conn {
	h.call.tx.bypassed.Store(true)
	if h.call.Count(); h.call.Closed() {
		return nil
	}
	return h.call.conn
}

// A reader has the connection after its statement was sent, and shows the guard the errors
// that come then. pgx's own test for a busy connection is not safe between goroutines.
type reader struct{ call *pgxTx }

// lend follows the sending of a statement, in the same turn.
func (p *pgxTx) lend() *reader {
	r := &reader{p}
	if p.conn.PgConn().IsBusy() {
		p.tx.reader.Store(r)
	}
	return r
}

func (r *reader) done(err error) error {
	defer r.call.tx.reader.CompareAndSwap(r, nil)
	return r.call.Note(err)
}

type guardedRows struct {
	pgx.Rows
	*reader
}

func (r *guardedRows) Next() bool {
	if r.Rows.Next() {
		return true
	}
	r.Close()
	return false
}

func (r *guardedRows) Scan(dest ...any) error {
	defer r.closeIfFailed()
	return r.Rows.Scan(dest...)
}

func (r *guardedRows) Values() ([]any, error) {
	defer r.closeIfFailed()
	return r.Rows.Values()
}

// closeIfFailed follows pgx, whose callers need not close such rows.
func (r *guardedRows) closeIfFailed() {
	if r.Err() != nil {
		r.Close()
	}
}

func (r *guardedRows) Close() {
	r.Rows.Close()
	_ = r.done(r.Err())
}

type guardedRow struct {
	pgx.Row
	*reader
}

func (r *guardedRow) Scan(dest ...any) error { return r.done(r.Row.Scan(dest...)) }

// The first error of a batch is also that of its Close.
type guardedResults struct {
	pgx.BatchResults
	*reader
}

func (r *guardedResults) Close() error { return r.done(r.BatchResults.Close()) }
