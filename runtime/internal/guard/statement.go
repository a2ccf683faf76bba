package guard

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/idemgen/idemgen/internal/sqltext"
)

// ErrNotYours is what a method gets if it tries to end its transaction.
var ErrNotYours = errors.New("idempotent: a method must not commit, roll back, or send SQL that ends its transaction; it is committed when the method returns")

// A savepoint is one that the method has set, in whichever way.
type savepoint struct {
	name string
	undo func() // tells the runtime of a rollback to it
}

// Check refuses a text that is only being prepared, if running it would be refused.
func (t *Tx) Check(query string) error {
	for st := range t.config.Syntax.Statements(query) {
		if st.Kind == sqltext.End {
			return t.refuse(ErrNotYours)
		}
	}
	return nil
}

// Enter waits for the connection, so that the method can send queries. in is the
// transaction of its own that it sends them in, or nil. Unless Enter fails, Leave must follow.
func (t *Tx) Enter(ctx context.Context, in *Nested, queries ...string) error {
	if err := t.wait(ctx); err != nil {
		return err
	}
	err := t.admit(ctx, in, queries...)
	if err != nil {
		<-t.turn
	}
	return err
}

// Leave is given the error of what Enter let through, and returns it.
func (t *Tx) Leave(err error) error {
	err = t.record(err)
	<-t.turn
	return err
}

// wait takes the turn for the method.
func (t *Tx) wait(ctx context.Context) error {
	if t.uses.Add(1); t.closed.Load() {
		return t.driver.Closed()
	}
	if err := t.take(ctx); err != nil {
		return err
	}
	if t.closed.Load() {
		<-t.turn
		return t.driver.Closed()
	}
	return nil
}

func (t *Tx) admit(ctx context.Context, in *Nested, queries ...string) error {
	if in != nil && in.ended {
		return t.driver.Closed()
	} else if err := ctx.Err(); err != nil {
		return err
	}
	t.driver.Free(ctx, false)
	t.pending, t.pendingIn = t.pending[:0], in
	for _, query := range queries {
		for st := range t.config.Syntax.Statements(query) {
			t.pending = append(t.pending, st)
		}
	}
	kind := sqltext.Query
	for _, st := range t.pending {
		if st.Kind == sqltext.End {
			return t.refuse(ErrNotYours)
		} else if err := t.checkIsolated(in, st); err != nil {
			return err
		} else if kind != sqltext.Other {
			kind = st.Kind
		}
	}
	// The database may have rolled everything back. What came next would commit without the record.
	if fault := t.verdictNow().fault; fault != nil && (len(t.pending) == 0 || t.pending[0].Kind != sqltext.RollbackTo) {
		return fmt.Errorf("idempotent: an earlier statement of this call failed: %w", fault)
	}
	return t.config.Dialect.Before(ctx, kind)
}

// record follows the savepoints through the statements that were just sent.
func (t *Tx) record(err error) error {
	if err != nil {
		return t.Note(err)
	}
	for _, st := range t.pending {
		if st.Kind < sqltext.Savepoint {
			if t.noteOutsider(st); t.unmended != nil && !sqltext.IsPlainRead(st.Text) {
				t.unmended = nil
			}
			continue
		}
		i := len(t.savepoints) - 1
		for i >= 0 && t.savepoints[i].name != st.Savepoint {
			i--
		}
		switch observer := t.config.Options.Savepoints; {
		case st.Kind == sqltext.Savepoint && observer != nil:
			t.savepoints = append(t.savepoints, savepoint{st.Savepoint, observer.Savepoint()})
		case st.Kind == sqltext.Release && i >= 0:
			t.savepoints = t.savepoints[:i]
		case st.Kind == sqltext.RollbackTo:
			if in := t.pendingIn; in != nil && in.hasOthers {
				t.Abort(errOthersUndone)
			}
			if t.judge(func(v *verdict) { v.fault, v.failed = nil, false }); i >= 0 {
				t.savepoints[i].undo()
				t.savepoints = t.savepoints[:i+1]
			}
		}
	}
	return nil
}

// send runs a statement of the guard's own. The caller has the turn.
func (t *Tx) send(ctx context.Context, statement string) error {
	if err := t.admit(ctx, nil, statement); err != nil {
		return err
	}
	return t.record(t.driver.Send(ctx, statement))
}

var errOldSnapshot = errors.New("idempotent: this transaction is a savepoint in a repeatable-read call, so it would read from a snapshot " +
	"that is older than it expects; set isolation= or Config.Isolation to serializable, or to read-committed if the code needs no snapshot")

var errOutdated = errors.New("idempotent: a transaction of the method's writes after it has read, and another write came in between; " +
	"inside a call it is a savepoint, whose locks keep no other statement of that call waiting, so end it before other writes")

// checkIsolated keeps st from acting otherwise than it would on a pool, where the
// method's transactions are independent of each other and of its other statements.
func (t *Tx) checkIsolated(in *Nested, st sqltext.Statement) error {
	if st.Kind >= sqltext.Savepoint {
		return nil
	}
	syntax := t.config.Syntax
	if in != nil && in.readOnly && syntax != sqltext.Postgres && st.Kind == sqltext.Write {
		return errors.New("idempotent: a write in a read-only transaction")
	}
	switch {
	case in != nil && in.outdated && !sqltext.IsPlainRead(st.Text):
		return t.refuse(errOutdated)
	case t.config.Level != sql.LevelRepeatableRead:
	case !t.hasSnapshot:
		t.hasSnapshot = syntax == sqltext.Postgres && st.Kind != sqltext.Other || syntax.ReadsSnapshot(st)
		for _, n := range t.nested {
			n.needsLatest = n.needsLatest || t.hasSnapshot && n != in
		}
	case in != nil && in.needsLatest && syntax.ReadsSnapshot(st):
		return t.refuse(errOldSnapshot)
	}
	return nil
}

// noteOutsider is told of a statement that has succeeded. A rollback of any open
// transaction but its own would undo it too, and no lock of theirs has held it up.
func (t *Tx) noteOutsider(st sqltext.Statement) {
	if in := t.pendingIn; in != nil && t.config.Syntax.ReadsRows(st) {
		in.hasRead = true
	}
	isOther := func(n *Nested) bool { return n != t.pendingIn }
	if slices.ContainsFunc(t.nested, isOther) && !sqltext.IsPlainRead(st.Text) {
		for _, n := range t.nested {
			if isOther(n) {
				n.hasOthers, n.outdated = true, n.hasRead
			}
		}
	}
}
