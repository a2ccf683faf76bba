package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// What a connection reports about its transaction.
const (
	txIdle   = 'I'
	txFailed = 'E'
)

// limitGrace puts the server's limits after the method's own timeout, so that
// they only ever end the transaction of a process that has stopped.
const limitGrace = time.Second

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
	byDefault := o.Isolation == sql.LevelDefault
	expected := o.Isolation == sql.LevelSerializable || byDefault && d.serializable.Load()
	view, serializable, err := t.claim(ctx, claim.ID, o, expected)
	if err == nil && byDefault && serializable != expected {
		d.serializable.Store(serializable)
		if err = t.root.inner.Rollback(ctx); err == nil {
			view, _, err = t.claim(ctx, claim.ID, o, serializable)
		}
	}
	if err != nil {
		t.release()
		return nil, view, explain(err)
	}
	if view.Locked || !view.Vacant() {
		_ = t.Rollback(ctx) // the view stands either way
		return nil, view, nil
	}
	return t, view, nil
}

// claim begins, tries the lock and reads, in one round trip. The read is a
// statement of its own after the lock, so it sees what the last holder committed.
//
// A serializable transaction must not read the record at all: that would lock
// the gap where it belongs, and fail the inserts of neighbouring keys. It is
// read just before, and the unique key covers what that misses.
func (t *tx) claim(ctx context.Context, id idempotent.ID, o idempotent.TxOptions, readFirst bool) (view idempotent.View, serializable bool, err error) {
	begin, err := beginSQL(o.Isolation)
	if err != nil {
		return view, false, err
	}
	var entered db.EnterRow
	limit, lock := timeLimit(o), lockID(id)
	inner, err := t.send(ctx, func(b *batch, q *db.Queries) {
		if readFirst {
			b.begin(ctx, beginReadCommitted)
			view = read(ctx, q, id)
			b.command(ctx, "commit")
			b.command(ctx, begin)
		} else {
			b.begin(ctx, begin)
		}
		got, _ := q.TryLock(ctx, lock)
		entered, _ = q.Enter(ctx, limit)
		if !readFirst {
			view = read(ctx, q, id)
		}
		view.Locked = !got
	})
	t.began, t.root = entered.Began, handle{guard: &t.guard, inner: inner, root: true}
	return view, entered.Serializable, err
}

// Begin implements [idempotent.TxStore].
func (s *Store) Begin(ctx context.Context, scope string, o idempotent.TxOptions) (idempotent.Tx[pgx.Tx], error) {
	begin, err := beginSQL(o.Isolation)
	if err != nil {
		return nil, err
	}
	_, session, err := s.acquire(ctx, scope)
	if err != nil {
		return nil, explain(err)
	}
	inner, err := session.send(ctx, func(b *batch, q *db.Queries) {
		b.begin(ctx, begin)
		_, _ = q.Enter(ctx, timeLimit(o))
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

func timeLimit(o idempotent.TxOptions) string {
	return strconv.FormatInt(min((o.Timeout+limitGrace).Milliseconds(), math.MaxInt32), 10) + "ms"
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
	var times db.UpdateRow
	_, err := t.send(ctx, func(_ *batch, q *db.Queries) { times = updateDurably(ctx, q, *w) })
	if err == nil && times.UpdatedAt.IsZero() {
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
