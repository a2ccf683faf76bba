package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A verdict is what a method's statements mean for its answer.
type verdict struct {
	refused error // the guard refused a statement, so no answer counts
	aborted error // its writes are not those that it meant to commit
	fault   error // a passing fault that no savepoint has undone
	met     error // the latest passing fault, which a final error may be a symptom of
	failed  bool  // a statement has failed, and no savepoint has undone that
}

func (v verdict) onCommit(ws []storage.Write) error {
	if slices.ContainsFunc(ws, func(w storage.Write) bool { return w.Record.State == storage.StateFailed }) {
		v.fault = v.met
	}
	return cmp.Or(v.refused, v.fault, v.aborted)
}

func (v verdict) onRollback() error { return cmp.Or(v.refused, v.met) }

func (t *Tx) judge(change func(*verdict)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.verdict)
}

func (t *Tx) verdictNow() verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.verdict
}

// afterFailure is PostgreSQL's answer to each statement that follows a failed one.
const afterFailure = "25P02"

// Note is given each error of the method's statements and rows, and returns it.
func (t *Tx) Note(err error) error {
	if err == nil {
		return nil
	}
	passing := sqlstate.Passing(err) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	t.judge(func(v *verdict) {
		if state := sqlstate.Of(err); state != "" && state != afterFailure {
			v.failed = true
		}
		if passing {
			v.fault, v.met = cmp.Or(v.fault, err), err
		}
	})
	return err
}

// Fault returns the passing fault that no savepoint has undone, or nil. failed reports
// whether the guard has seen the database refuse a statement, for whatever reason.
func (t *Tx) Fault() (failed bool, fault error) {
	v := t.verdictNow()
	return v.failed, v.fault
}

// Abort keeps the transaction from committing. The method's own error still counts.
func (t *Tx) Abort(cause error) {
	t.judge(func(v *verdict) { v.aborted = cmp.Or(v.aborted, fmt.Errorf("%w: %w", storage.ErrTxAborted, cause)) })
}

// refuse returns cause. The method may hide that, so it also decides the answer.
func (t *Tx) refuse(cause error) error {
	t.judge(func(v *verdict) { v.refused = cmp.Or(v.refused, fmt.Errorf("%w: %w", storage.ErrTxAborted, cause)) })
	return cause
}
