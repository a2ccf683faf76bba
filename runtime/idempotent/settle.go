package idempotent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
)

// ErrNotUnknown is returned by [Settle] for a key that has an answer, no record,
// or an owner whose lease is live.
var ErrNotUnknown = errors.New("only a record whose outcome is unknown, or that stopped after some steps, can be settled")

// A Settlement is what really became of a call whose outcome was unknown. T is
// the method's result type, [NoResult], or encoding/json's RawMessage.
type Settlement[T any] struct {
	// State is [StateCompleted] to replay Value, [StateFailed] to replay Problem,
	// or [StateRetryable] to let the same request run again. That keeps finished
	// steps, and repeats any other effect that did happen.
	State   State
	Value   T
	Problem *Problem // with a final 4xx status
	Reason  string   // required; kept in the record, in clear
	// DryRun makes every check, and changes nothing.
	DryRun bool
}

// Settle ends the doubt about a record. It is for operators: it asks no
// authorizer. Once it has returned, the first attempt can store nothing. To store
// an answer in a sealed record, pass the wrapper's [WithSealing].
func Settle[T any](ctx context.Context, store Store, id ID, s Settlement[T], opts ...Option) error {
	w := NewWrapper(store, opts...)
	defer w.close()
	err := errors.Join(w.faults...)
	if err == nil {
		err = s.apply(ctx, w, id)
	}
	if err != nil {
		return fmt.Errorf("idempotent: settle: %w", err)
	}
	return nil
}

func (s Settlement[T]) apply(ctx context.Context, w *Wrapper, id ID) error {
	view, err := w.store.Get(ctx, id)
	if err != nil {
		return err
	}
	for range maxRaces {
		if state := view.State(); state != StateUnknown && (state != StateRetryable || !view.Record.Partial()) {
			return fmt.Errorf("the key is %s: %w", state, ErrNotUnknown)
		}
		write, err := s.write(&w.config, id, view.Record)
		if err != nil || s.DryRun {
			return err
		}
		var ok bool
		if view, ok, err = w.swap(ctx, write); ok || err != nil {
			return err
		}
	}
	return errors.New("the record keeps changing")
}

func (s Settlement[T]) write(c *config, id ID, old *Record) (Write, error) {
	d, err := peek(old)
	ttl := cmp.Or(d.TTL, defaultTTL)
	if err == nil && s.State != StateRetryable {
		// Opening shows that the keys are the ones that the service will open with.
		if _, err = c.unpack(id, old); err == nil {
			d, err = s.answer(old.Status)
		}
	}
	if s.Reason == "" {
		err = errors.Join(err, errors.New("a reason is required"))
	}
	if s.State == StateRetryable && d.hasSteps() {
		ttl = PartialRetention
	}
	d.state, d.owner, d.Reason = s.State, token(), s.Reason
	r := *old
	r.Revision = token()
	c.pack(id, &r, d)
	return Write{ID: id, Expect: old.Revision, Record: r, TTL: ttl}, err
}

func (s Settlement[T]) answer(status int) (draft, error) {
	switch {
	case s.State == StateFailed && !IsFinal(s.Problem):
		return draft{}, errors.New("a failure needs a Problem with a final 4xx status")
	case s.State == StateFailed:
		return failed(s.Problem), nil
	case s.State != StateCompleted:
		return draft{}, fmt.Errorf("the state must be completed, failed or retryable, not %q", s.State)
	case status == http.StatusNoContent:
		return draft{status: status}, nil
	}
	p := encode(&s.Value)
	return draft{status: cmp.Or(p.rawStatus, status), body: p.body, detail: detail{Raw: p.rawStatus != 0}}, p.encodeErr
}
