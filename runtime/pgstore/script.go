package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// send runs a script, and rolls back if that fails. On pgx it takes one round trip.
//
// A script is a function that calls queries and ignores their errors; send returns the
// first. It may be run twice, so it must not choose its statements by their results.
func (s *session) send(ctx context.Context, script func(db.DBTX, *db.Queries)) error {
	var err error
	inTransaction := true
	if s.conn == nil {
		a := &adapter{target: s.sql, names: s.names}
		script(a, db.New(a))
		err = a.err
	} else {
		err = s.use(func() error {
			b := &batch{names: s.names}
			q := db.New(b)
			script(b, q)
			b.results = s.conn.SendBatch(ctx, &b.queued)
			script(b, q)
			_ = b.note(b.results.Close())
			inTransaction = s.conn.PgConn().TxStatus() != txIdle
			s.unsound = s.unsound || s.conn.IsClosed()
			return b.err
		})
	}
	switch {
	case err == nil || s.unsound:
	case isStale(err): // its other statements would each fail a request too
		s.unsound = true
	case sqlstate.Of(err) == readOnlyTransaction: // a new connection may reach the primary
		s.unsound = true
	case inTransaction || s.lock != 0:
		_ = s.rollback(ctx) // if this fails too, the connection is closed
	}
	return err
}

func command(ctx context.Context, b db.DBTX, sql string) { _, _ = b.Exec(ctx, sql) }

// A firstError lets a script ignore the errors of its statements.
type firstError struct{ err error }

func (f *firstError) note(err error) error {
	if f.err == nil && !errors.Is(err, sql.ErrNoRows) { // which pgx.ErrNoRows wraps
		f.err = err
	}
	return err
}

// A batch is a DBTX that sends sqlc's queries in one round trip. sqlc's methods
// expect their result at once, so a script of them is run twice: first to queue
// the statements, when every result is empty, and again to read the results.
type batch struct {
	firstError
	names   *names
	queued  pgx.Batch
	results pgx.BatchResults // nil until the statements are sent
}

var errQueued = errors.New("pgstore: the statement is only queued")

func (b *batch) Exec(_ context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if b.results == nil {
		b.queued.Queue(b.names.qualify(sql), args...)
		return pgconn.CommandTag{}, errQueued
	}
	tag, err := b.results.Exec()
	return tag, b.note(err)
}

func (b *batch) Query(_ context.Context, sql string, args ...any) (pgx.Rows, error) {
	if b.results == nil {
		b.queued.Queue(b.names.qualify(sql), args...)
		return nil, errQueued
	}
	rows, err := b.results.Query() //nolint:sqlclosecheck // sqlc's code does, and the batch reports their error
	return rows, b.note(err)
}

func (b *batch) QueryRow(_ context.Context, sql string, args ...any) pgx.Row {
	if b.results == nil {
		b.queued.Queue(b.names.qualify(sql), args...)
	}
	return b
}

// Scan makes the batch the row that QueryRow returns.
func (b *batch) Scan(dest ...any) error {
	if b.results == nil {
		return errQueued
	}
	return b.note(b.results.QueryRow().Scan(dest...))
}

// An adapter lets the queries that sqlc wrote for pgx run on database/sql, one at a
// time. Like a batch, it sends nothing after an error.
type adapter struct {
	firstError
	target interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
		QueryRowContext(context.Context, string, ...any) *sql.Row
	}
	names *names
	row   *sql.Row
}

func (a *adapter) Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error) {
	if a.err != nil {
		return pgconn.CommandTag{}, a.err
	}
	result, err := a.target.ExecContext(ctx, a.names.qualify(query), args...)
	if err != nil {
		return pgconn.CommandTag{}, a.note(err)
	}
	n, _ := result.RowsAffected() // DDL has no count
	return pgconn.NewCommandTag("UPDATE " + strconv.FormatInt(n, 10)), nil
}

func (a *adapter) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	if a.err == nil {
		a.row = a.target.QueryRowContext(ctx, a.names.qualify(query), args...)
	}
	return a
}

// Scan makes a the row that QueryRow returns.
func (a *adapter) Scan(dest ...any) error {
	if a.err != nil {
		return a.err
	}
	return a.note(a.row.Scan(dest...))
}

func (a *adapter) Query(ctx context.Context, query string, args ...any) (pgx.Rows, error) {
	if a.err != nil {
		return nil, a.err
	}
	rows, err := a.target.QueryContext(ctx, a.names.qualify(query), args...) //nolint:rowserrcheck // sqlc's code does
	return adaptedRows{rows: rows}, a.note(err)
}

// adaptedRows has the four methods that sqlc's code calls.
type adaptedRows struct {
	pgx.Rows
	rows *sql.Rows
}

func (r adaptedRows) Next() bool             { return r.rows.Next() }
func (r adaptedRows) Scan(dest ...any) error { return r.rows.Scan(dest...) }
func (r adaptedRows) Err() error             { return r.rows.Err() }
func (r adaptedRows) Close()                 { _ = r.rows.Close() }
