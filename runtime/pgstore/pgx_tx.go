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

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// What a connection reports about its transaction.
const (
	txIdle   = 'I'
	txFailed = 'E'
)

type tx struct {
	*pgxSession
	began   time.Time
	claimed bool
	guard   guard
	root    handle
}

// Claim implements [idempotent.TxStore].
func (s *Store) Claim(ctx context.Context, claim idempotent.Write, o idempotent.TxOptions) (idempotent.Tx[pgx.Tx], idempotent.View, error) {
	d, session, err := s.acquire(ctx, claim.ID.Scope)
	if err != nil {
		return nil, idempotent.View{}, explain(err)
	}
	t := &tx{pgxSession: session, claimed: true}
	var view idempotent.View
	if s.recent.Add(claim.ID) {
		view, err = d.read(ctx, session, claim.ID)
	}
	if err == nil && view.Vacant() {
		view, err = t.claim(ctx, d, claim.ID, o)
		if err == nil && !view.Locked && view.Vacant() {
			return t, view, nil
		}
		if err == nil {
			_ = t.root.inner.Rollback(ctx) // the view stands either way
		}
	}
	t.release()
	return nil, view, explain(err)
}

// claim begins, tries the lock and reads, in one round trip. The read is a
// statement of its own after the lock, so it sees what the last holder committed.
//
// A serializable transaction must not read the record at all: that would lock
// the gap where it belongs, and fail the inserts of neighbouring keys. It is
// read just before, and the unique key covers what that misses.
func (t *tx) claim(ctx context.Context, d *database[*pgxSession], id idempotent.ID, o idempotent.TxOptions) (view idempotent.View, err error) {
	begin, err := beginSQL(o.Isolation)
	if err != nil {
		return view, err
	}
	readFirst := o.Isolation == sql.LevelSerializable || o.Isolation == sql.LevelDefault && d.settings.Load().Isolation == "serializable"
	entry := d.entry(o, pgtype.Int8{Int64: lockID(id), Valid: true})
	inner, err := t.send(ctx, func(b *batch, q *db.Queries) {
		if readFirst {
			b.begin(ctx, beginReadCommitted)
			view = read(ctx, q, id)
			b.command(ctx, "commit")
			b.command(ctx, begin)
		} else {
			b.begin(ctx, begin)
		}
		entered := d.enter(ctx, q, entry)
		if !readFirst {
			view = read(ctx, q, id)
		}
		t.began, view.Locked = entered.Began, entered.Refused
	})
	t.root = handle{guard: &t.guard, inner: inner, root: true}
	return view, err
}

// Begin implements [idempotent.TxStore].
func (s *Store) Begin(ctx context.Context, scope string, o idempotent.TxOptions) (idempotent.Tx[pgx.Tx], error) {
	begin, err := beginSQL(o.Isolation)
	if err != nil {
		return nil, err
	}
	d, session, err := s.acquire(ctx, scope)
	if err != nil {
		return nil, explain(err)
	}
	entry := d.entry(o, pgtype.Int8{})
	inner, err := session.send(ctx, func(b *batch, q *db.Queries) {
		b.begin(ctx, begin)
		d.enter(ctx, q, entry)
	})
	if err != nil {
		session.release()
		return nil, explain(err)
	}
	t := &tx{pgxSession: session}
	t.root = handle{guard: &t.guard, inner: inner, root: true}
	return t, nil
}

func beginSQL(level sql.IsolationLevel) (string, error) {
	switch level {
	case sql.LevelDefault:
		return "begin", nil
	case sql.LevelReadCommitted:
		return beginReadCommitted, nil
	case sql.LevelRepeatableRead:
		return "begin isolation level repeatable read", nil
	case sql.LevelSerializable:
		return "begin isolation level serializable", nil
	}
	return "", fmt.Errorf("pgstore: PostgreSQL has no isolation level %q", level)
}

func (t *tx) Handle() pgx.Tx { return &t.root }

func (t *tx) Commit(ctx context.Context, w *idempotent.Write) error {
	defer t.release()
	conn := t.conn.Conn()
	if t.guard.close(conn); t.guard.ended {
		return t.rollback(ctx)
	}
	if conn.PgConn().IsBusy() || conn.PgConn().TxStatus() == txFailed {
		if err := t.rollback(ctx); err != nil {
			return err
		}
		return idempotent.ErrTxAborted
	}
	switch {
	case t.claimed:
		return t.finish(ctx, w)
	case w != nil:
		return t.checkpoint(ctx, w)
	}
	return explain(t.root.inner.Commit(ctx))
}

// finish stores the record and commits in one round trip.
func (t *tx) finish(ctx context.Context, w *idempotent.Write) error {
	_, err := t.send(ctx, func(b *batch, q *db.Queries) {
		if w.Expect != 0 {
			_ = q.DeleteRevision(ctx, db.DeleteRevisionParams{Scope: w.ID.Scope, Key: w.ID.Key, Revision: w.Expect})
		}
		_ = q.Finish(ctx, finishParams(w, t.began))
		b.command(ctx, "commit")
	})
	if t.guard.lentInner {
		// pgx did not see the commit, and would keep the large objects usable.
		_ = t.root.inner.Rollback(ctx)
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == notNullViolation && e.TableName == "idempotency_records" {
		return idempotent.ErrTxEnded
	}
	return explain(err)
}

// checkpoint commits separately, because an UPDATE that matches no row would
// not stop a COMMIT queued behind it.
func (t *tx) checkpoint(ctx context.Context, w *idempotent.Write) error {
	var written idempotent.View
	_, err := t.send(ctx, func(_ *batch, q *db.Queries) { written = put(ctx, q, *w) })
	if err == nil && written.Record == nil {
		err = errChanged
	}
	if err != nil {
		_ = t.root.inner.Rollback(ctx) // err says more
		return explain(err)
	}
	return explain(t.root.inner.Commit(ctx))
}

func (t *tx) Rollback(ctx context.Context) error {
	defer t.release()
	t.guard.close(t.conn.Conn())
	return t.rollback(ctx)
}

func (t *tx) rollback(ctx context.Context) error {
	var err error
	// A connection with unread rows takes no command. The pool destroys it.
	if !t.conn.Conn().PgConn().IsBusy() {
		err = t.root.inner.Rollback(ctx)
	}
	if t.guard.ended {
		return idempotent.ErrTxEnded
	}
	return explain(errors.Join(t.guard.conflict, err))
}
