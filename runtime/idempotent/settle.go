package idempotent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/config"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/problem"
	"github.com/idemgen/idemgen/runtime/internal/record"
)

// ErrNotUnknown is returned by [Settle] for a key that has an answer, no record,
// or an owner whose lease is live.
var ErrNotUnknown = engine.ErrNotUnknown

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
	DryRun  bool     // makes every check, and changes nothing
	// Correct replaces the Value of a key that was settled as completed, as after a typing error.
	Correct bool
}

// Settle ends the doubt about a record that is unknown, or that stopped after some
// steps. It is for operators: it asks no authorizer. Once it has returned, the
// first attempt can store nothing. To store an answer in a sealed record, pass the
// wrapper's [WithSealing]. To store a protobuf message, pass protobuf.WithSupport.
func Settle[T any](ctx context.Context, store Store, id ID, s Settlement[T], opts ...Option) error {
	c, err := config.New(store, opts)
	end, ok := map[State]machine.End{StateCompleted: machine.Completed, StateFailed: machine.Failed, StateRetryable: machine.Retry}[s.State]
	if !ok {
		err = fmt.Errorf("the state must be completed, failed or retryable, not %q", s.State)
	}
	if err == nil {
		content := func(status int) (record.Content, error) { return s.content(codec.Codec{Protobuf: c.Protobuf}, status) }
		err = engine.New(c.Engine).Settle(ctx, id, engine.Settlement{End: end, Answer: content, Reason: s.Reason, DryRun: s.DryRun, Correct: s.Correct})
	}
	if err != nil {
		return fmt.Errorf("idempotent: settle: %w", err)
	}
	return nil
}

func (s Settlement[T]) content(c codec.Codec, status int) (record.Content, error) {
	switch {
	case s.State == StateFailed && !IsFinal(s.Problem):
		return record.Content{}, errors.New("a failure needs a Problem with a final 4xx status")
	case s.State == StateFailed:
		p := problem.WithMessagesAsJSON(s.Problem, c)
		_, leftOut := problem.Encode(p)
		return answer.Failed(p), leftOut
	case status == http.StatusNoContent:
		return record.Content{Status: status}, nil
	}
	result, err := answer.Encode(c, &s.Value)
	result.Status = cmp.Or(result.Status, status)
	return result.Content(), err
}
