package mysqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/idemgen/idemgen/internal/sqltext"
	"github.com/idemgen/idemgen/runtime/internal/group"
	"github.com/idemgen/idemgen/runtime/internal/guard"
	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A tx is a method's transaction, and the [guard.Dialect] of MySQL. It writes its claims
// first. So if a stored procedure commits, it commits them too, and the key never runs again.
type tx struct {
	*session
	call     sqltx.Tx
	store    *Store
	options  storage.TxOptions
	level    sql.IsolationLevel
	prepared prepared
	held     []storage.Write
	locks    []any // the names of those that it may hold

	unchecked bool  // the last statement may have ended the transaction
	ended     error // the check has found that one did
	killed    atomic.Bool
}

func (t *tx) Interrupt() (released bool) {
	t.killed.Store(true)
	go t.kill()
	return false
}

const checkpoint = "SAVEPOINT idemgen_check"

// Before sets a savepoint before a statement that could commit unseen, such as a CALL. That
// savepoint would be gone afterwards. It also makes any later transaction read-only: a
// procedure could hide a deadlock, which takes the claims back, and go on to commit.
func (t *tx) Before(ctx context.Context, kind sqltext.Kind) (err error) {
	if err := t.check(ctx); err != nil || kind != sqltext.Other {
		return err
	}
	if !t.changed {
		t.changed = true
		_, err = t.tx.ExecContext(ctx, "SET @@session."+t.readOnly()+"=1")
	}
	if err == nil {
		_, err = t.tx.ExecContext(ctx, checkpoint)
	}
	t.unchecked = err == nil
	return t.call.Note(err)
}

func (t *tx) check(ctx context.Context) error {
	if !t.unchecked {
		return t.ended
	}
	t.unchecked = false
	_, err := t.tx.ExecContext(ctx, "RELEASE "+checkpoint)
	switch _, fault := t.call.Fault(); {
	case err == nil, number(fault) == deadlock, number(fault) == changedSinceRead: // those two roll everything back
	case number(err) == noSuchSavepoint || t.held == nil:
		t.ended = storage.ErrTxEnded
	}
	return cmp.Or(t.ended, t.call.Note(err))
}

func (t *tx) Commit(ctx context.Context, ws []storage.Write) error {
	err := t.check(ctx)
	if err == nil {
		err = t.write(ctx, ws)
	}
	if err != nil {
		return cmp.Or(t.Rollback(ctx), err)
	}
	defer t.close()
	return t.finishWith(ctx, "COMMIT")
}

// finishWith ends the transaction, and frees its locks.
func (t *tx) finishWith(ctx context.Context, command string) error {
	err := t.end(ctx, command)
	if err == nil {
		t.unlock(ctx)
	}
	return err
}

func (t *tx) unlock(ctx context.Context) {
	if len(t.locks) > 0 {
		_, err := t.literals().ExecContext(ctx, "DO 0"+strings.Repeat(",RELEASE_LOCK(?)", len(t.locks)), t.locks...)
		t.locks, t.unsound = nil, err != nil
	}
}

// write stores ws, in one statement if they fit.
func (t *tx) write(ctx context.Context, ws []storage.Write) (err error) {
	ws = slices.Clone(ws)
	for i := range ws {
		if err := checkLengths(ws[i]); err != nil {
			return err
		} else if t.held != nil {
			ws[i].Expect = t.held[i].Record.Revision
		}
	}
	if len(ws) > 1 && !slices.ContainsFunc(ws, func(w storage.Write) bool { return !group.IsSmall(w) }) {
		if err := t.change(ctx, update(ws, ""), len(ws)); !errors.Is(err, mysql.ErrPktTooLarge) {
			return err
		}
	}
	for i := 0; i < len(ws) && err == nil; i++ {
		if err = t.writeOne(ctx, ws[i]); errors.Is(err, mysql.ErrPktTooLarge) && ws[i].Record.State.Final() {
			err = t.writeOne(ctx, withoutAnswer(ws[i]))
		}
	}
	return err
}

func (t *tx) writeOne(ctx context.Context, w storage.Write) error {
	if len(t.held) == 1 {
		// Freeing the lock here spares a round trip. A duplicate that comes before the COMMIT waits for the row.
		err := t.changeOne(ctx, w, update([]storage.Write{w}, t.lockName(w.ID)), t.prepared.finish)
		if err == nil {
			t.locks = nil
		}
		return err
	}
	st := update([]storage.Write{w}, "")
	if w.Expect == 0 {
		st = t.insert(&w, "IS_FREE_LOCK(?)")
	} else if t.held == nil { // a step's lease is renewed meanwhile
		st.prefix = t.latest
	}
	return t.change(ctx, st, 1)
}

// change returns [guard.ErrChanged] unless st finds that many rows as it expects them.
func (t *tx) change(ctx context.Context, st *statement, rows int) error {
	_, n, err := t.literals().write(ctx, st)
	if err == nil && n != rows {
		return guard.ErrChanged
	}
	return err
}

// changeOne is change for the write of w, through stmt if that can be used.
func (t *tx) changeOne(ctx context.Context, w storage.Write, st *statement, stmt *sql.Stmt) error {
	if stmt != nil && group.IsSmall(w) {
		if err := t.changePrepared(ctx, stmt, st); number(err) != tooManyStatements { // each connection prepares it anew
			return err
		}
	}
	return t.change(ctx, st, 1)
}

func (t *tx) Rollback(ctx context.Context) error {
	defer func() {
		t.unsound = t.unsound || t.killed.Load() // the KILL must not reach another call
		t.close()
	}()
	_ = t.check(ctx) // what matters of it is in t.ended
	if err := t.end(ctx, "ROLLBACK"); err != nil {
		go t.kill()
		return cmp.Or(t.ended, err)
	}
	err := t.checkUndone(ctx)
	t.unlock(ctx)
	return cmp.Or(t.ended, err)
}

// checkUndone reads the warning of a ROLLBACK that could not undo everything.
func (t *tx) checkUndone(ctx context.Context) error {
	var level, message string
	var code int
	switch err := t.tx.QueryRowContext(ctx, "SHOW WARNINGS").Scan(&level, &code, &message); {
	case code == incompleteRollback:
		return fmt.Errorf("%w: it wrote to a table that is not InnoDB, which cannot be rolled back", storage.ErrTxEnded)
	case errors.Is(err, sql.ErrNoRows):
		return nil
	default:
		t.changed = t.changed || err != nil
		return err
	}
}
