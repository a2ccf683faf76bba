package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// What a connection reports about its transaction.
const (
	txIdle   = 'I'
	txFailed = 'E'
)

type tx struct {
	*pgxSession
	database *database[*pgxSession]
	options  storage.TxOptions
	begin    string
	began    time.Time
	claimed  bool
	guard    guard
	root     handle
}

// newTx takes a connection, but does not begin.
func (s *Store) newTx(ctx context.Context, scope string, o storage.TxOptions) (_ *tx, err error) {
	t := &tx{options: o}
	if t.begin, err = beginSQL(o.Isolation); err != nil {
		return nil, err
	}
	if t.database, t.pgxSession, err = s.acquire(ctx, scope); err != nil {
		return nil, err
	}
	t.root = handle{guard: &t.guard, root: true}
	if t.root.inner, err = t.lend(ctx); err != nil {
		t.release()
		return nil, err
	}
	return t, nil
}

// enter is the part of a script that begins. It reports whether another holds
// the key's lock. The record must be read by a later statement, so as to see what
// the lock's last holder committed.
func (t *tx) enter(ctx context.Context, b *batch, e entry) (locked bool) {
	b.command(ctx, t.begin)
	entered := t.database.enter(ctx, b.queries, e)
	t.began = entered.Began
	return entered.Refused
}

// Begin implements [storage.TxStore].
func (s *Store) Begin(ctx context.Context, scope string, o storage.TxOptions) (storage.Tx[pgx.Tx], error) {
	t, err := s.newTx(ctx, scope, o)
	if err != nil {
		return nil, explain(err)
	}
	entry := t.database.entry(o, pgtype.Int8{})
	if err := t.send(ctx, func(b *batch, _ *db.Queries) { t.enter(ctx, b, entry) }); err != nil {
		t.release()
		return nil, explain(err)
	}
	return t, nil
}

func beginSQL(level sql.IsolationLevel) (string, error) {
	switch level {
	case sql.LevelDefault:
		return "BEGIN" + ours, nil
	case sql.LevelReadCommitted:
		return beginReadCommitted, nil
	case sql.LevelRepeatableRead:
		return "BEGIN ISOLATION LEVEL REPEATABLE READ" + ours, nil
	case sql.LevelSerializable:
		return "BEGIN ISOLATION LEVEL SERIALIZABLE" + ours, nil
	}
	return "", fmt.Errorf("PostgreSQL has no isolation level %q", level)
}

func (t *tx) Handle() pgx.Tx { return &t.root }

func (t *tx) Commit(ctx context.Context, w *storage.Write) error {
	defer t.close(ctx)
	conn := t.conn.Conn()
	if t.guard.close(conn); t.guard.ended {
		return t.undo(ctx)
	}
	if conn.PgConn().IsBusy() || conn.PgConn().TxStatus() == txFailed {
		if err := t.undo(ctx); err != nil {
			return err
		}
		return storage.ErrTxAborted
	}
	if t.claimed {
		return t.finish(ctx, w)
	}
	if w != nil {
		if err := t.checkpoint(ctx, w); err != nil {
			return explain(err)
		}
	}
	return explain(t.sendUnread(ctx, func(b *batch, _ *db.Queries) { b.command(ctx, commit) }))
}

// finish stores the record and commits in one round trip.
func (t *tx) finish(ctx context.Context, w *storage.Write) error {
	err := t.sendUnread(ctx, func(b *batch, q *db.Queries) {
		if w.Expect != 0 {
			_ = q.DeleteRevision(ctx, db.DeleteRevisionParams{Scope: w.ID.Scope, Key: w.ID.Key, Revision: w.Expect})
		}
		_ = q.Finish(ctx, finishParams(w, t.began))
		b.command(ctx, commit)
	})
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == notNullViolation && e.TableName == "idempotency_records" {
		return storage.ErrTxEnded
	}
	return explain(err)
}

// checkpoint does not commit, because an UPDATE that matches no row would not
// stop a COMMIT queued behind it.
func (t *tx) checkpoint(ctx context.Context, w *storage.Write) error {
	var written storage.View
	err := t.send(ctx, func(_ *batch, q *db.Queries) { written = put(ctx, q, *w) })
	if err == nil && written.Record == nil {
		_ = t.rollback(ctx) // errChanged says more
		return errChanged
	}
	return err
}

func (t *tx) Rollback(ctx context.Context) error {
	defer t.close(ctx)
	t.guard.close(t.conn.Conn())
	return t.undo(ctx)
}

// undo rolls back, and reports what the guard saw.
func (t *tx) undo(ctx context.Context) error {
	var err error
	// A connection with unread rows takes no command. The pool destroys it.
	if !t.conn.Conn().PgConn().IsBusy() {
		err = t.rollback(ctx)
	}
	if t.guard.ended {
		return storage.ErrTxEnded
	}
	return explain(errors.Join(t.guard.conflict, err))
}

func (t *tx) close(ctx context.Context) {
	if t.guard.lentInner {
		// Only this makes the method's large objects useless.
		_ = t.root.inner.Rollback(ctx)
	}
	if t.kit.savepoints += t.guard.savepoints; t.guard.lentInner || t.kit.savepoints >= maxSavepoints {
		t.kit.tx, t.kit.savepoints = nil, 0
	}
	t.release()
}
