package pgstore

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// What a connection reports about its transaction.
const (
	txIdle   = 'I'
	txFailed = 'E'
)

// A tx is a transaction on pgx. It holds its keys by their locks, and writes no claim.
type tx struct {
	*pgxSession
	transaction[*pgxSession]
	held  []storage.Write
	guard guard
	root  handle
	limit sqltx.Limit
	next  *successor
}

// start hands the transaction over to the method.
func (t *tx) start() *tx {
	t.monitor.fault.Store(nil)
	t.guard = guard{conn: t.conn, pool: t.driver.pool, turn: make(chan struct{}, 1), closed: make(chan struct{})}
	t.root.guard = &t.guard
	t.limit.Start(t.options.Timeout, func() error {
		close(t.guard.closed)
		t.abandon()
		return nil
	})
	return t
}

// takeBack ends the method's use of the connection. After an error the transaction
// is over, and the connection must be left alone.
func (t *tx) takeBack(ctx context.Context) error {
	t.guard.returned.Store(true)
	err := t.limit.Stop()
	if err == nil {
		close(t.guard.closed)
	}
	if t.guard.take(ctx, nil) == nil {
		t.guard.over()
	} else if err == nil { // a goroutine of the method is still in a statement
		t.abandon()
		err = sqltx.ErrOverdue
	}
	switch {
	case err != nil && t.guard.ended.Load():
		return storage.ErrTxEnded
	case err == nil && t.guard.bypassed.Load() && t.usable():
		// On the bare connection, a COMMIT and a BEGIN leave no other trace.
		if err = t.checkSame(ctx, t.alone); err != nil {
			_ = t.rollback(ctx) // if this fails, the pool destroys the connection
			t.release()
		}
	}
	return explain(err)
}

// usable reports whether the method has left its transaction fit to commit.
func (t *tx) usable() bool {
	conn := t.conn.PgConn()
	return !t.guard.ended.Load() && !conn.IsBusy() && conn.TxStatus() != txFailed
}

func (t *tx) Handle() pgx.Tx { return &t.root }

// Pool implements [storage.PooledTx].
func (t *tx) Pool() any { return t.driver.pool }

// Statements implements [storage.CountingTx].
func (t *tx) Statements() int { return int(t.guard.uses.Load()) }

func (t *tx) Commit(ctx context.Context, w *storage.Write) error {
	return t.CommitAll(ctx, sqltx.Writes(w))
}

func (t *tx) CommitAll(ctx context.Context, ws []storage.Write) (err error) {
	if err := t.takeBack(ctx); err != nil {
		return err
	}
	defer func() { t.leave(ctx, err == nil) }()
	err = sqltx.CheckWrites(t.held, ws)
	if err != nil || !t.usable() || t.guard.refused.Load() || sqltx.HasFailure(ws) && t.monitor.fault.Load() != nil {
		return explain(cmp.Or(t.undo(ctx), err, storage.ErrTxAborted))
	}
	err = t.restoreRole(ctx, ws, t.alone)
	for i := 0; t.held == nil && i < len(ws) && err == nil; i++ {
		err = t.checkpoint(ctx, ws[i])
	}
	if err == nil {
		err = t.database.commit(ctx, t.pgxSession, func(ctx context.Context) error { return t.finish(ctx, ws[:len(t.held)]) })
	}
	t.noteDenial(ws, err)
	return explain(err)
}

// finish stores the records of the held keys and commits, in one round trip.
func (t *tx) finish(ctx context.Context, ws []storage.Write) error {
	var recordErr error // after one statement fails, all that follow do
	committed := false
	hasStandby := t.database.settings.Load().HasStandby
	err := t.send(ctx, func(b *batch, q *db.Queries) {
		for _, w := range ws {
			if w.Expect != 0 {
				_ = q.DeleteRevision(ctx, db.DeleteRevisionParams{Scope: w.ID.Scope, Key: w.ID.Key, Revision: w.Expect})
			}
			t.database.compressFast(ctx, q, &w)
			recordErr = q.Finish(ctx, finishParams(w, t.entered.Began))
		}
		if hasStandby {
			_ = q.RequireStandby(ctx)
		}
		if _, err := b.Exec(ctx, "COMMIT"); t.next != nil {
			committed = err == nil
			t.next.script(ctx, b, q)
		}
	})
	switch {
	case committed:
		t.next.begun = err == nil
		return nil
	case recordErr == nil:
		return refusal(err)
	case sqlstate.Of(err) == notNullViolation:
		return storage.ErrTxEnded
	}
	return err
}

// checkpoint does not commit, because an UPDATE that matches no row would not
// stop a COMMIT queued behind it.
func (t *tx) checkpoint(ctx context.Context, w storage.Write) error {
	var written storage.View
	err := t.alone(ctx, func(q *db.Queries) { written = put(ctx, q, w) })
	if err == nil && written.Record == nil {
		_ = t.rollback(ctx) // ErrChanged says more
		return sqltx.ErrChanged
	}
	return err
}

func (t *tx) Rollback(ctx context.Context) error {
	if err := t.takeBack(ctx); err != nil {
		return err
	}
	defer t.release()
	return explain(t.undo(ctx))
}

// undo rolls back, and reports what makes the method's answer unfit to store.
func (t *tx) undo(ctx context.Context) (err error) {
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
	return errors.Join(fault, err)
}
