package background

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

// resume does what is due for one record.
func (r *runner) resume(m *method, due storage.Due) error {
	e, op, stored := r.engine, m.Operation, due.View.Record
	content, err := e.Keys.Unpack(due.ID, stored)
	if err != nil {
		sealed, unreadable := record.Peek(stored)
		if unreadable != nil {
			return unreadable
		}
		return r.putOff(op, due, sealed, err)
	}
	if busy, err := isBusy(e, op, due.ID, &content); busy || err != nil {
		return err
	}
	if stored.State == storage.StateProcessing {
		content.Error = record.ErrLapsed.Error()
	}
	progress := machine.Progress{HasRequest: content.Request, Resumed: content.Resumes > 0, Exhausted: content.Resumes >= e.MaxResumes}
	switch action := machine.Resume(due.View, progress, op.Policy); {
	case action == machine.Postpone:
		return rewrite(e.Closing(), e, due.ID, *stored, storage.StateUnknown, content, e.Backoff(content.Resumes))
	case action == machine.Hold:
		return r.hold(due, content, nil)
	case action.Claims():
		req := engine.Request{Operation: m.Name, ID: due.ID, Label: stored.Label, Payload: content.Body, Trace: content.Trace, Unattended: true}
		if panicked := engine.Protect(func() { err = m.Run(e.Closing(), req, attempt{r, m, due, content.Body}) }); panicked != nil {
			err = panicked
		}
	}
	if err == nil || e.Closing().Err() != nil {
		return nil
	}
	content.Error = engine.ErrorText(err)
	return r.putOff(op, due, content, err)
}

// isBusy reports whether an attempt is under way though its record is due: its outcome
// waits to be saved, or its transaction has outlasted the time that it reserved.
func isBusy(e *engine.Engine, op *engine.Operation, id storage.ID, content *record.Content) (bool, error) {
	if saving := e.IsSaving(id); saving || op.Transactions == nil || content.Error != record.ErrLapsed.Error() {
		return saving, nil
	}
	v, err := e.Look(e.Closing(), op, id)
	return v.Locked, err
}

// putOff is for a record that this instance cannot run. It is left, for about as long as
// it is old, to one that has its keys or knows its types, and held once its ttl has passed.
func (r *runner) putOff(op *engine.Operation, due storage.Due, content record.Content, cause error) error {
	e, age := r.engine, due.View.Now.Sub(due.View.Record.CreatedAt)
	if age >= op.TTL {
		return r.hold(due, content, cause)
	}
	state := due.View.Record.State
	if state == storage.StateProcessing {
		state = storage.StateUnknown
	}
	return errors.Join(cause, rewrite(e.Closing(), e, due.ID, *due.View.Record, state, content, e.Pause(age)))
}

// hold leaves a record to a person. One that is queued has had no effect that is in doubt, and stays so.
func (r *runner) hold(due storage.Due, content record.Content, cause error) error {
	e, stored, state := r.engine, due.View.Record, storage.StateUnknown
	if stored.State == storage.StateQueued {
		state = stored.State
	}
	if err := rewrite(e.Closing(), e, due.ID, *stored, state, content, storage.Forever); err != nil {
		return err
	}
	e.Log(e.Closing(), slog.LevelError, engine.HeldAdvice, stored.Operation, due.ID.Key, cause)
	if r.config.Observe == nil {
		return nil
	}
	return engine.Protect(func() {
		_, done := r.config.Observe(e.Closing(), stored.Operation)
		done(idempotent.Event{Outcome: idempotent.OutcomeHeld, KeyDigest: record.KeyDigest(due.ID.Key)})
	})
}

// ErrChanged means that a record was written after it was read.
var ErrChanged = errors.New("the record has changed since it was read")

// rewrite changes a record's state, and when it is due. It keeps its owner, whose
// late result is still welcome.
func rewrite(ctx context.Context, e *engine.Engine, id storage.ID, r storage.Record, state storage.State, content record.Content, ttl time.Duration) error {
	w := storage.Write{ID: id, Expect: r.Revision, Record: r, TTL: ttl, Resumable: content.Request}
	content.State, w.Record.Revision = state, engine.Token()
	e.Keys.Pack(id, &w.Record, content)
	_, ok, err := e.Swap(ctx, w)
	if !ok && err == nil {
		return ErrChanged
	}
	return err
}

// ResumeNow makes a record due, with a new allowance of attempts. Whatever doubt
// there is about it stays. It needs no sealing key.
func ResumeNow(ctx context.Context, e *engine.Engine, id storage.ID, v storage.View) error {
	state := v.State()
	if state != storage.StateUnknown && state != storage.StateQueued {
		return fmt.Errorf("the key is %s: %w", state, engine.ErrNotUnknown)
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
	return rewrite(ctx, e, id, *v.Record, state, content, 0)
}
