package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

const heldAdvice = "a stored request is held, and gets no more attempts in the background: find it with 'idemctl list', and resume or settle it"

// ErrLapsed is how an attempt ended that stored nothing.
var ErrLapsed = errors.New("the attempt has stored no outcome: its process stopped, or could not reach the store")

// resume does what is due for one record.
func (e *Engine) resume(op *Operation, due storage.Due) error {
	r := due.View.Record
	content, err := e.Keys.Unpack(due.ID, r)
	if err != nil {
		sealed, unreadable := record.Peek(r)
		if unreadable != nil {
			return unreadable
		}
		return e.putOff(op, due, sealed, err)
	}
	if busy, err := e.isBusy(op, due.ID, &content); busy || err != nil {
		return err
	}
	if r.State == storage.StateProcessing {
		content.Error = ErrLapsed.Error()
	}
	progress := machine.Progress{HasRequest: content.Request, Resumed: content.Resumes > 0, Exhausted: content.Resumes >= e.MaxResumes}
	switch action := machine.Resume(due.View, progress, op.Policy); {
	case action == machine.Postpone:
		return e.rewrite(e.closing, due.ID, *r, storage.StateUnknown, content, e.backoff(content.Resumes))
	case action == machine.Hold:
		return e.hold(due, content, nil)
	case action.Claims():
		req := Request{Operation: op.Name, ID: due.ID, Label: r.Label, Payload: content.Body, Trace: content.Trace, Due: &due.View}
		if panicked := Protect(func() { err = op.Restore(e.closing, req) }); panicked != nil {
			err = panicked
		}
	}
	if err == nil || e.closing.Err() != nil {
		return nil
	}
	content.Error = errorText(err)
	return e.putOff(op, due, content, err)
}

// isBusy reports whether an attempt is under way though its record is due: its outcome
// waits to be saved, or its transaction has outlasted the time that it reserved.
func (e *Engine) isBusy(op *Operation, id storage.ID, content *record.Content) (bool, error) {
	if op.Transactions == nil || content.Error != ErrLapsed.Error() {
		return e.saver.holds(id), nil
	}
	v, err := e.look(e.closing, op, id)
	return v.Locked, err
}

// putOff is for a record that this instance cannot run. It is left, for about as long as
// it is old, to one that has its keys or knows its types, and held once its ttl has passed.
func (e *Engine) putOff(op *Operation, due storage.Due, content record.Content, cause error) error {
	age := due.View.Now.Sub(due.View.Record.CreatedAt)
	if age >= op.TTL {
		return e.hold(due, content, cause)
	}
	state := due.View.Record.State
	if state == storage.StateProcessing {
		state = storage.StateUnknown
	}
	return errors.Join(cause, e.rewrite(e.closing, due.ID, *due.View.Record, state, content, e.pause(age)))
}

func (e *Engine) hold(due storage.Due, content record.Content, cause error) error {
	r := due.View.Record
	content.Safe = r.State == storage.StateQueued
	e.Log(e.closing, slog.LevelError, heldAdvice, r.Operation, due.ID.Key, cause)
	return e.rewrite(e.closing, due.ID, *r, storage.StateUnknown, content, storage.Forever)
}

// ErrChanged means that a record was written after it was read.
var ErrChanged = errors.New("the record has changed since it was read")

// rewrite changes a record's state, and when it is due. It keeps its owner, whose
// late result is still welcome.
func (e *Engine) rewrite(ctx context.Context, id storage.ID, r storage.Record, state storage.State, content record.Content, ttl time.Duration) error {
	w := storage.Write{ID: id, Expect: r.Revision, Record: r, TTL: ttl, Resumable: content.Request}
	content.State, w.Record.Revision = state, token()
	e.Keys.Pack(id, &w.Record, content)
	_, ok, err := e.swap(ctx, w)
	if !ok && err == nil {
		return ErrChanged
	}
	return err
}

// ResumeNow makes a record due, with a new allowance of attempts. Whatever doubt
// there is about it stays. It needs no sealing key.
func (e *Engine) ResumeNow(ctx context.Context, id storage.ID, v storage.View) error {
	state := v.State()
	if state != storage.StateUnknown && state != storage.StateQueued {
		return fmt.Errorf("the key is %s: %w", state, ErrNotUnknown)
	}
	content, err := record.Peek(v.Record)
	policy := machine.Policy{Reconcile: content.Reconcile}
	if content.Rerun {
		policy.RerunFor = cmp.Or(content.TTL, contract.DefaultTTL)
	}
	switch {
	case err != nil:
		return err
	case !content.Request:
		return errors.New("its request is not stored, so only its client can send it again; that takes unknown=resume or async=true")
	case content.Safe:
		state = storage.StateQueued
	case !machine.Enter(v, machine.Same, policy).Claims():
		return errors.New("an attempt may have had its effect, and its unknown= or ttl allows no other; find out, and settle or release it")
	}
	content.Resumes, content.Safe = 0, false
	return e.rewrite(ctx, id, *v.Record, state, content, 0)
}
