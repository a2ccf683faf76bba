package pgstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// A batch is a DBTX that sends sqlc's queries in one round trip. sqlc's methods
// expect their result at once, so a script of them is played twice: first to
// queue the statements, when every result is empty, and again to read the
// results.
type batch struct {
	queued  pgx.Batch
	names   *names
	results pgx.BatchResults // nil while queueing
	err     error
}

var errQueued = errors.New("pgstore: the statement is only queued")

// send plays script, and returns the transaction that it began, if any.
func (s *pgxSession) send(ctx context.Context, script func(*batch, *db.Queries)) (pgx.Tx, error) {
	conn, b := s.conn.Conn(), &batch{names: s.names}
	q := db.New(b)
	script(b, q)
	b.results = conn.SendBatch(ctx, &b.queued)
	script(b, q)
	b.note(b.results.Close())
	if b.err != nil && !conn.IsClosed() && conn.PgConn().TxStatus() != txIdle {
		// On its own, because a failed transaction refuses to prepare a batch.
		// If this fails too, the pool destroys the connection.
		_, _ = conn.Exec(ctx, "rollback")
	}
	return b.results.Tx(), b.err
}

const beginReadCommitted = "begin isolation level read committed"

// begin starts the transaction that send returns, and must come first.
func (b *batch) begin(ctx context.Context, sql string) {
	if b.results == nil {
		b.queued.BeginTx(pgx.TxOptions{BeginQuery: sql})
	} else {
		b.command(ctx, sql)
	}
}

func (b *batch) command(ctx context.Context, sql string) { _, _ = b.Exec(ctx, sql) }

func (b *batch) note(err error) {
	if b.err == nil && err != nil && !errors.Is(err, pgx.ErrNoRows) {
		b.err = err
	}
}

func (b *batch) Exec(_ context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if b.results == nil {
		b.queued.Queue(b.names.qualify(sql), args...)
		return pgconn.CommandTag{}, errQueued
	}
	tag, err := b.results.Exec()
	b.note(err)
	return tag, err
}

func (b *batch) Query(context.Context, string, ...any) (pgx.Rows, error) {
	b.note(errors.New("a batch cannot hold a query for many rows"))
	return nil, b.err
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
	err := b.results.QueryRow().Scan(dest...)
	b.note(err)
	return err
}
