package pgstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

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

const beginReadCommitted = "BEGIN ISOLATION LEVEL READ COMMITTED"

// send runs script in one round trip, and rolls back if that fails.
func (s *pgxSession) send(ctx context.Context, script func(*batch, *db.Queries)) error {
	b := &batch{names: s.driver.names}
	q := db.New(b)
	script(b, q)
	b.results = s.conn.SendBatch(ctx, &b.queued)
	script(b, q)
	switch _ = b.note(b.results.Close()); {
	case b.err == nil || s.conn.IsClosed():
	case isStale(b.err):
		_ = s.conn.Close(ctx) // its other statements would each fail a request too
	case sqlstate.Of(b.err) == readOnlyTransaction:
		_ = s.conn.Close(ctx) // a new connection may reach the primary
	case s.conn.PgConn().TxStatus() != txIdle:
		_ = s.rollback(ctx) // if this fails too, the pool destroys the connection
	}
	return b.err
}

// rollback is not batched, because a failed transaction refuses to prepare.
func (s *pgxSession) rollback(ctx context.Context) error {
	_, err := s.conn.Exec(ctx, "ROLLBACK")
	return err
}

func (b *batch) command(ctx context.Context, sql string) { _, _ = b.Exec(ctx, sql) }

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
