package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

// ErrNotUnknown is returned for a record that is not an operator's to settle.
var ErrNotUnknown = errors.New("only a record whose outcome is unknown, or that stopped after some steps, can be settled")

// A Settlement is an operator's word on an unresolved record.
type Settlement struct {
	End machine.End // Retry, or a final one
	// Answer returns what to store for a final end, given the status of a success.
	Answer func(status int) (record.Content, error)
	Reason string
	DryRun bool
	// Correct replaces the result that an operator gave before.
	Correct bool
}

// Settle gives the record a new owner, so that the first attempt can store nothing.
func (e *Engine) Settle(ctx context.Context, id storage.ID, s Settlement) error {
	ctx = outsideCall(ctx)
	view, err := e.Store.Get(ctx, id)
	if err != nil {
		return err
	}
	_, err = e.Update(ctx, view, func(v storage.View) (storage.Write, error) {
		if s.Correct && (s.End != machine.Completed || !isSettledResult(v)) {
			return storage.Write{}, fmt.Errorf("the key is %s, and only the result of one that was settled as completed can be corrected", v.State())
		} else if !s.Correct && !machine.MaySettle(v) {
			return storage.Write{}, fmt.Errorf("the key is %s: %w", v.State(), ErrNotUnknown)
		}
		w, err := e.settled(id, *v.Record, s)
		if err == nil && s.DryRun {
			err = ErrStop
		}
		return w, err
	})
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}

func isSettledResult(v storage.View) bool {
	if v.State() != storage.StateCompleted {
		return false
	}
	content, err := record.Peek(v.Record)
	return err == nil && content.Reason != ""
}

func (e *Engine) settled(id storage.ID, r storage.Record, s Settlement) (storage.Write, error) {
	content, err := record.Peek(&r)
	attempt := machine.Attempt{TTL: cmp.Or(content.TTL, contract.DefaultTTL), Retried: true, HasSteps: content.HasSteps(), HasRequest: content.Request}
	state, ttl := machine.Leave(attempt, s.End)
	content.Resumes, content.Safe = 0, false
	if err == nil && s.End.Final() {
		// Opening shows that the keys are the ones that the service will open with.
		var earlier record.Content
		if earlier, err = e.Keys.Unpack(id, &r); err == nil {
			content, err = s.Answer(r.Status)
		}
		// The operator may still have to undo or finish the work.
		if content.Steps, content.Asked = earlier.Steps, earlier.Asked; earlier.Request {
			content.Asked = earlier.Body
		}
	}
	if s.Reason == "" {
		err = errors.Join(err, errors.New("a reason is required"))
	}
	w := storage.Write{ID: id, Expect: r.Revision, Record: r, TTL: ttl, Resumable: attempt.HasRequest}
	if s.Correct { // a finished record does not say its operation's TTL
		w.TTL = r.ExpiresAt.Sub(r.UpdatedAt)
	}
	content.State, content.Reason, w.Record.Owner, w.Record.Revision = state, s.Reason, Token(), Token()
	e.Keys.Pack(id, &w.Record, content)
	return w, err
}
