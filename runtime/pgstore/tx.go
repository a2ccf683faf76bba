package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"

	"github.com/idemgen/idemgen/internal/sqltext"
	"github.com/idemgen/idemgen/runtime/internal/guard"
	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// What a connection of pgx reports about its transaction.
const (
	txIdle   = 'I'
	txFailed = 'E'
)

// A tx is a method's transaction, and the [guard.Dialect] of PostgreSQL. It holds its
// keys by their locks, and writes no claim.
type tx struct {
	*session
	database    *database
	options     storage.TxOptions
	poolLevel   sql.IsolationLevel
	oldSettings bool // it reads them again
	claims      []storage.Write
	views       []storage.View
	held        []storage.Write
	entered     db.EnterRow

	guard     *guard.Tx
	bypassed  atomic.Bool            // the method has had the bare connection
	reader    atomic.Pointer[reader] // has the connection, if it is not nil
	abandoned bool                   // its connection is no longer the pool's
	next      *successor
}

// config describes t to g, for a method whose handles are on pool.
func (t *tx) config(g *guard.Tx, pool any) guard.Config {
	t.guard = g
	return guard.Config{Dialect: t, Explain: explain, Pool: pool, Syntax: sqltext.Postgres, Options: t.options, Held: t.held, Level: t.level(), PoolLevel: t.poolLevel}
}

// Before keeps a statement from racing with a [reader], and from committing alone after
// a COMMIT on the bare connection.
func (t *tx) Before(context.Context, sqltext.Kind) error {
	if t.reader.Load() != nil {
		return errBusy
	} else if t.bypassed.Load() && t.conn.PgConn().TxStatus() == txIdle {
		return storage.ErrTxEnded
	}
	return nil
}

// Interrupt touches only the socket, since the method may be using the connection.
// On another driver than pgx, the server's own limit ends the statement.
func (t *tx) Interrupt() (released bool) {
	if t.socket != nil {
		_ = t.socket.Close()
	}
	if t.abandoned = t.pooled != nil; t.abandoned {
		t.pooled.Hijack()
	}
	return t.abandoned
}

var errUnseenFault = errors.New("a statement that was sent through tx.Conn() or LargeObjects failed, and the store cannot tell whether that was temporary; " +
	"send it through the transaction, or in a savepoint")

// inspect returns why the method's writes or its answer do not count. usable reports
// whether the transaction could still commit.
func (t *tx) inspect(ctx context.Context) (usable bool, err error) {
	if t.conn == nil {
		return true, nil // its next statement shows that
	}
	var status byte
	var busy bool
	err = t.use(func() error {
		status, busy = t.conn.PgConn().TxStatus(), t.conn.PgConn().IsBusy()
		return nil
	})
	switch seen, _ := t.guard.Fault(); {
	case err != nil:
		return false, err
	case status == txIdle:
		return false, storage.ErrTxEnded
	case busy: // with unread rows it takes no command
		t.unsound = true
		return false, nil
	case status == txFailed && !seen:
		return false, errUnseenFault
	case status == txFailed || t.abandoned:
		return false, nil
	case t.bypassed.Load(): // a COMMIT and a BEGIN leave no other trace
		return true, t.checkSame(ctx)
	}
	return true, nil
}

func (t *tx) checkSame(ctx context.Context) error {
	var same bool
	err := t.alone(ctx, func(q *db.Queries) { same, _ = q.IsSame(ctx, t.entered.Began) })
	if err == nil && !same {
		return storage.ErrTxEnded
	}
	return err
}

func (t *tx) Rollback(ctx context.Context) error {
	_, err := t.inspect(ctx)
	return t.undo(ctx, err)
}

// undo rolls back, releases the connection, and returns cause.
func (t *tx) undo(ctx context.Context, cause error) error {
	if t.abandoned {
		return cause
	}
	defer t.release()
	if t.unsound {
		return cause
	}
	return errors.Join(cause, t.rollback(ctx))
}

func (t *tx) Commit(ctx context.Context, ws []storage.Write) error {
	usable, err := t.inspect(ctx)
	if !usable && err == nil {
		err = storage.ErrTxAborted
	}
	if err != nil {
		return t.undo(ctx, err)
	}
	if t.conn == nil && len(ws) == 0 { // the COMMIT of a failed transaction reports no error
		err = t.checkSame(ctx)
	}
	if err == nil {
		err = t.restoreRole(ctx, ws)
	}
	for i := 0; t.held == nil && i < len(ws) && err == nil; i++ {
		err = t.checkpoint(ctx, ws[i])
	}
	if err == nil {
		err = t.finish(ctx, ws[:len(t.held)])
	} else if errors.Is(err, storage.ErrTxEnded) || errors.Is(err, guard.ErrChanged) {
		_ = t.rollback(ctx) // err says more
	}
	if t.leave(); len(ws) > 0 && isDenied(err) {
		t.database.setsRole.Store(ws[0].Record.Operation, true)
	} else if sqlstate.Of(err) == inFailedTransaction {
		return storage.ErrTxAborted
	}
	return err
}

// restoreRole undoes the method's role, which may have no right on our table. That
// takes a round trip, so an operation is spared it once it has been seen to keep
// the role, and until a write of its record is denied.
func (t *tx) restoreRole(ctx context.Context, ws []storage.Write) error {
	if len(ws) == 0 {
		return nil
	}
	setsRole, operation := &t.database.setsRole, ws[0].Record.Operation
	if sets, _ := setsRole.Load(operation); sets == false {
		return nil
	}
	var row db.SetRoleRow
	err := t.alone(ctx, func(q *db.Queries) {
		_ = q.CheckDeferred(ctx)
		row, _ = q.SetRole(ctx, t.entered.Role)
	})
	if err == nil && row.Previous != t.entered.Role {
		setsRole.Store(operation, true)
	} else if err == nil {
		setsRole.LoadOrStore(operation, false)
	}
	return refusal(err)
}

// checkpoint does not commit, because an UPDATE that matches no row would not
// stop a COMMIT queued behind it.
func (t *tx) checkpoint(ctx context.Context, w storage.Write) error {
	var written storage.View
	err := t.alone(ctx, func(q *db.Queries) { written = put(ctx, q, w) })
	if err == nil && written.Record == nil {
		return guard.ErrChanged
	}
	return err
}

// finish stores the records of the held keys and commits. On pgx that is one round
// trip, unless there is a standby.
func (t *tx) finish(ctx context.Context, ws []storage.Write) error {
	var recordErr error // after one statement fails, all that follow do
	committed, lock, hasStandby := false, t.lock, t.database.settings.Load().HasStandby
	apart := hasStandby || t.conn == nil
	err := t.send(ctx, func(b db.DBTX, q *db.Queries) {
		for _, w := range ws {
			if w.Expect != 0 {
				_ = q.DeleteRevision(ctx, db.DeleteRevisionParams{Scope: w.ID.Scope, Key: w.ID.Key, Revision: w.Expect})
			}
			t.database.compressFast(ctx, q, &w)
			recordErr = q.Finish(ctx, finishParams(w, t.entered.Began))
		}
		if lock != 0 && q.EndLockWithTransaction(ctx, lock) == nil {
			t.lock = 0
		}
		if hasStandby {
			_ = q.RequireStandby(ctx)
		}
		if apart {
			return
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
	case err == nil && apart:
		return refusal(t.commit(ctx, hasStandby))
	case recordErr == nil && !apart:
		return refusal(err)
	case sqlstate.Of(err) == notNullViolation:
		return storage.ErrTxEnded
	}
	return err
}
