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
// expect their result at once, so a script of them is played twice: first to
// queue the statements, when every result is empty, and again to read the
// results.
type batch struct {
	carrier carrier
	queries *db.Queries // on this batch
	names   *names
	sent    bool
	err     error
}

type batchScript = func(*batch, *db.Queries)

var errQueued = errors.New("pgstore: the statement is only queued")

const (
	// ours marks a command, or pgx would use our prepared one for the service's own.
	ours               = " /* idemgen */"
	beginReadCommitted = "BEGIN ISOLATION LEVEL READ COMMITTED" + ours
	commit             = "COMMIT" + ours
	rollback           = "ROLLBACK" + ours
)

// send plays fn, and rolls back if that fails.
func (s *pgxSession) send(ctx context.Context, fn batchScript) error {
	return s.play(ctx, fn, fn)
}

func (s *pgxSession) play(ctx context.Context, queue, read batchScript) error {
	b := &s.kit.batch
	b.names, b.sent, b.err = s.names, false, nil
	b.play(ctx, queue, read)
	switch conn := s.conn; {
	case b.err == nil || conn.IsClosed():
	case isStale(b.err):
		_ = conn.Close(ctx) // pgx would not prepare the statement again
	case sqlstate.Of(b.err) == readOnlyTransaction:
		_ = conn.Close(ctx) // a new connection may reach the primary
	case conn.PgConn().TxStatus() != txIdle:
		_ = s.rollback(ctx) // if this fails too, the pool destroys the connection
	}
	return b.err
}

func (b *batch) play(ctx context.Context, queue, read batchScript) {
	// Even after a panic, nothing may be left for the connection's next user to send.
	defer func() { b.note(b.carrier.close()) }()
	if queue(b, b.queries); b.err == nil {
		b.carrier.send(ctx)
		b.sent = true
		read(b, b.queries)
	}
}

// rollback is not batched, because a failed transaction refuses to prepare.
func (s *pgxSession) rollback(ctx context.Context) error {
	_, err := s.conn.Exec(ctx, "rollback")
	return err
}

func (b *batch) command(ctx context.Context, sql string) { _, _ = b.Exec(ctx, sql) }

func (b *batch) note(err error) {
	if b.err == nil && err != nil && !errors.Is(err, pgx.ErrNoRows) {
		b.err = err
	}
}

func (b *batch) queue(ctx context.Context, sql string, args []any) {
	if b.err == nil {
		b.err = b.carrier.queue(ctx, b.names.qualify(sql), args)
	}
}

func (b *batch) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if !b.sent {
		b.queue(ctx, sql, args)
		return pgconn.CommandTag{}, errQueued
	}
	tag, err := b.carrier.tag()
	b.note(err)
	return tag, err
}

func (b *batch) Query(context.Context, string, ...any) (pgx.Rows, error) {
	b.note(errors.New("a batch cannot hold a query for many rows"))
	return nil, b.err
}

func (b *batch) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if !b.sent {
		b.queue(ctx, sql, args)
	}
	return b
}

// Scan makes the batch the row that QueryRow returns.
func (b *batch) Scan(dest ...any) error {
	if !b.sent {
		return errQueued
	}
	err := b.carrier.scan(dest)
	b.note(err)
	return err
}
