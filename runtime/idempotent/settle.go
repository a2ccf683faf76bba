package idempotent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// ErrNotUnknown is returned by [Settle] for a key that has an answer, no record,
// or an owner whose lease is live.
var ErrNotUnknown = errors.New("only a record whose outcome is unknown can be settled")

// A Settlement is what really became of a call whose outcome was unknown. T is
// the method's result type, [NoResult], or [json.RawMessage].
type Settlement[T any] struct {
	// State is [StateCompleted] to replay Value, [StateFailed] to replay Problem,
	// or [StateRetryable] to let the same request run again. That keeps finished
	// steps, and repeats any other effect that did happen.
	State   State
	Value   T
	Problem *Problem // with a final 4xx status
	Reason  string   // required; kept in the record
}

// Settle ends the doubt about a record, given by the scope and key that the
// generated ListUnresolved query returns. It is for operators: it asks no
// authorizer. Once it has returned, the first attempt can store nothing.
func Settle[T any](ctx context.Context, store Store, id ID, s Settlement[T]) error {
	view, err := store.Get(ctx, id)
	if err != nil {
		return fmt.Errorf("idempotent: settle: %w", err)
	}
	for range maxRaces {
		if state := view.State(); state != StateUnknown {
			return fmt.Errorf("idempotent: settle: the key is %s: %w", state, ErrNotUnknown)
		}
		w, err := s.write(id, view.Record)
		if err != nil {
			return fmt.Errorf("idempotent: settle: %w", err)
		}
		var ok bool
		if view, ok, err = store.Swap(ctx, w); err != nil {
			return fmt.Errorf("idempotent: settle: %w", err)
		}
		if ok || view.revision() == w.Record.Revision {
			return nil
		}
	}
	return errors.New("idempotent: settle: the record keeps changing")
}

func (s Settlement[T]) write(id ID, old *Record) (Write, error) {
	was, err := decodeJSON[detail](old.Detail)
	if err != nil {
		return Write{}, fmt.Errorf("the stored record is damaged: %w", err)
	}
	r, d := *old, detail{Reason: s.Reason}
	r.State, r.Revision, r.Owner = s.State, token(), token()
	switch {
	case s.Reason == "":
		err = errors.New("a reason is required")
	case s.State == StateRetryable:
		d.Steps = was.Steps
	case s.State == StateFailed && !IsFinal(s.Problem):
		err = errors.New("a failure needs a Problem with a final 4xx status")
	case s.State == StateFailed:
		failed := failedRecord(s.Problem, d)
		r.Status, r.Body = failed.Status, failed.Body
	case s.State != StateCompleted:
		err = fmt.Errorf("the state must be completed, failed or retryable, not %q", s.State)
	case hasResult[T]() && r.Status != http.StatusNoContent:
		r.Body, err = json.Marshal(&s.Value)
	}
	r.Detail = d.encode()
	return Write{ID: id, Expect: old.Revision, Record: r, TTL: cmp.Or(was.TTL, defaultTTL)}, err
}
