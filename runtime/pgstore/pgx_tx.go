package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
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
	entered  db.EnterRow
	claimed  bool
	guard    guard
	root     handle

	started time.Time
	limit   *time.Timer
	closing sync.Once // of the guard
	overdue bool      // the connection has left the pool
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
	t.root.guard = &t.guard
	t.guard.pool, _ = t.Pool().(*pgxpool.Pool)
	return t, nil
}

// enter is the part of a script that begins. It reports whether another holds
// the key's lock. The record must be read by a later statement, so as to see what
// the lock's last holder committed.
func (t *tx) enter(ctx context.Context, b *batch, e entry) (locked bool) {
	b.command(ctx, t.begin)
	t.entered = t.database.enter(ctx, db.New(b), e)
	return t.entered.Refused
}

// start hands over a transaction that has begun.
func (t *tx) start(ctx context.Context) (storage.Tx[pgx.Tx], error) {
	if t.entered.ReadOnly {
		_ = t.conn.Close(ctx) // a new connection may reach the primary
		t.release()
		return nil, explain(errReadOnly)
	}
	t.monitor.fault.Store(nil)
	t.guard.conn, t.guard.turn, t.guard.closed = t.conn, make(chan struct{}, 1), make(chan struct{})
	t.started = time.Now()
	t.limit = time.AfterFunc(t.options.Timeout+limitGrace, func() {
		t.closing.Do(func() {
			close(t.guard.closed)
			t.abandon()
		})
	})
	return t, nil
}

// abandon frees the connection's place in the pool. The method may be using the
// connection, so this touches only the socket.
func (t *tx) abandon() {
	t.overdue = true
	_ = t.pooled.Hijack().PgConn().Conn().Close()
}

// takeBack ends the method's use of the connection. After an error the transaction
// is over, and the connection must be left alone.
func (t *tx) takeBack(ctx context.Context) error {
	t.limit.Stop()
	t.guard.returned.Store(true)
	t.closing.Do(func() { close(t.guard.closed) })
	if t.guard.take(ctx, nil) == nil {
		t.guard.over()
	} else if !t.overdue { // a goroutine of the method is still in a statement
		t.abandon()
	}
	switch {
	case !t.overdue:
		return nil
	case t.guard.ended.Load():
		return storage.ErrTxEnded
	}
	return explain(errOverdue)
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
	return t.start(ctx)
}

func beginSQL(level sql.IsolationLevel) (string, error) {
	switch level {
	case sql.LevelDefault:
		return "BEGIN", nil
	case sql.LevelReadCommitted:
		return beginReadCommitted, nil
	case sql.LevelRepeatableRead:
		return "BEGIN ISOLATION LEVEL REPEATABLE READ", nil
	case sql.LevelSerializable:
		return "BEGIN ISOLATION LEVEL SERIALIZABLE", nil
	}
	return "", fmt.Errorf("PostgreSQL has no isolation level %q", level)
}

func (t *tx) Handle() pgx.Tx { return &t.root }

// Statements implements [storage.CountingTx].
func (t *tx) Statements() int { return int(t.guard.uses.Load()) }

func (t *tx) Commit(ctx context.Context, w *storage.Write) error {
	if err := t.takeBack(ctx); err != nil {
		return err
	}
	defer t.release()
	conn := t.conn.PgConn()
	aborted := t.guard.ended.Load() || t.guard.refused.Load() || conn.IsBusy() || conn.TxStatus() == txFailed
	if aborted || isFailure(w) && t.monitor.fault.Load() != nil {
		if err := t.undo(ctx); err != nil {
			return err
		}
		return storage.ErrTxAborted
	}
	err := t.restoreRole(ctx, w)
	if err == nil && w != nil && !t.claimed {
		err = t.checkpoint(ctx, w)
	}
	if err == nil {
		err = t.database.commit(ctx, t.pgxSession, func(ctx context.Context) error { return t.finish(ctx, w) })
	}
	t.database.roles.note(w, err)
	return explain(err)
}

func (t *tx) restoreRole(ctx context.Context, w *storage.Write) error {
	return t.database.roles.restore(ctx, w, t.entered.Role, func(script func(*db.Queries)) error {
		return refusal(t.send(ctx, func(b *batch, q *db.Queries) {
			b.command(ctx, checkDeferred)
			script(q)
		}))
	})
}

// finish stores the record of a claimed key and commits, in one round trip.
func (t *tx) finish(ctx context.Context, w *storage.Write) error {
	var recordErr error
	hasStandby := t.database.settings.Load().HasStandby
	err := t.send(ctx, func(b *batch, q *db.Queries) {
		if t.claimed && w.Expect != 0 {
			_ = q.DeleteRevision(ctx, db.DeleteRevisionParams{Scope: w.ID.Scope, Key: w.ID.Key, Revision: w.Expect})
		}
		if t.claimed {
			recordErr = q.Finish(ctx, finishParams(w, t.entered.Began))
		}
		if hasStandby {
			_ = q.RequireStandby(ctx)
		}
		b.command(ctx, "COMMIT")
	})
	switch {
	case recordErr == nil:
		return refusal(err)
	case sqlstate.Of(err) == notNullViolation:
		return storage.ErrTxEnded
	}
	return err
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
	if err := t.takeBack(ctx); err != nil {
		return err
	}
	defer t.release()
	return t.undo(ctx)
}

// undo rolls back, and reports what makes the method's answer unfit to store.
func (t *tx) undo(ctx context.Context) error {
	var err error
	fault := t.monitor.passingFault(t.conn.PgConn().TxStatus() == txFailed, t.started)
	// A connection with unread rows takes no command. The pool destroys it.
	if !t.conn.PgConn().IsBusy() {
		err = t.rollback(ctx)
	}
	switch {
	case t.guard.ended.Load():
		return storage.ErrTxEnded
	case t.guard.refused.Load():
		return errors.Join(storage.ErrTxAborted, errNotYours)
	}
	return explain(errors.Join(fault, err))
}
