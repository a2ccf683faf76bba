package gen_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

type (
	oldCharge struct {
		ID string `json:"id"`
	}
	newCharge struct {
		ID string `json:"charge_id"`
	}
)

// beside adds another version of the operation "pay" to the rig's store.
func beside[T any](r *rig, op gen.Operation[order, T], fn func(context.Context, order) (T, error)) *gen.Method[order, T] {
	op.Name = "pay"
	return gen.Leased(gen.NewWrapper(r.store, quiet), op, func(ctx context.Context, req order) (T, error) {
		r.runs.Add(1)
		return fn(ctx, req)
	})
}

func returning[T any](value T) func(context.Context, order) (T, error) {
	return func(context.Context, order) (T, error) { return value, nil }
}

func wantLost(t *testing.T, err error) {
	t.Helper()
	if err == nil || idempotent.IsFinal(err) || !strings.Contains(err.Error(), `member "id"`) {
		t.Errorf("got %v, want an error that names the member and is not final", err)
	}
}

func TestRenamedResultMemberIsNotZero(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	if _, err := beside(r, gen.Operation[order, oldCharge]{}, returning(oldCharge{"ch_1"})).Call(ctx, "k", order{}); err != nil {
		t.Fatal(err)
	}
	renamed := beside(r, gen.Operation[order, newCharge]{}, returning(newCharge{}))
	_, err := renamed.Call(ctx, "k", order{})
	wantLost(t, err)
	status, _ := renamed.Lookup(ctx, "k")
	wantLost(t, status.Err)
	wantBody(t, post(renamed.Handler(), "/", "{}", keyHeader, "k"), http.StatusOK, `{"id":"ch_1"}`, true)
	dropped := beside(r, gen.Operation[order, newCharge]{Dropped: []string{"id"}}, returning(newCharge{}))
	if res, err := dropped.Call(ctx, "k", order{}); err != nil || !res.Replayed {
		t.Errorf("got %v, %v", res, err)
	}
	r.wantRuns(1)
}

func TestRenamedStepMemberIsNotZero(t *testing.T) {
	r, charges := newRig(t), 0
	_, _ = beside(r, orderOp{}, func(ctx context.Context, _ order) (order, error) {
		_, _ = idempotent.Step(ctx, "charge", func(context.Context) (oldCharge, error) { charges++; return oldCharge{"ch_1"}, nil })
		return order{}, idempotent.Retryable(errors.New("later"))
	}).Call(t.Context(), "k", order{})
	_, err := beside(r, orderOp{}, func(ctx context.Context, _ order) (order, error) {
		c, err := idempotent.Step(ctx, "charge", func(context.Context) (newCharge, error) { charges++; return newCharge{}, nil })
		return order{Note: c.ID}, err
	}).Call(t.Context(), "k", order{})
	if wantLost(t, err); charges != 1 {
		t.Errorf("%d charges", charges)
	}
}

func TestStepThatCannotBeStoredDoesNotRun(t *testing.T) {
	type private struct{ id string }
	r, charges := newRig(t), 0
	pay := func(ctx context.Context, _ order) (order, error) {
		c, err := idempotent.Step(ctx, "charge", func(context.Context) (private, error) { charges++; return private{"ch_1"}, nil })
		return order{Note: c.id}, err
	}
	_, bare := pay(t.Context(), order{})
	_, wrapped := beside(r, orderOp{}, pay).Call(t.Context(), "k", order{})
	if got := fmt.Sprint(bare, wrapped); strings.Count(got, "has no exported fields") != 2 || charges > 0 {
		t.Errorf("got %s after %d charges", got, charges)
	}
}

// A message looks like one of the Opaque API. This test does not link protobuf.
type message struct{ content string }

func (m *message) ProtoReflect() any { return m.content }

func TestMessageWithoutSupportIsAnError(t *testing.T) {
	r, m := newRig(t), &message{"x"}
	w := gen.NewWrapper(r.store)
	gen.Leased(w, gen.Operation[*message, order]{Name: "request"}, nil)
	gen.Leased(w, gen.Operation[order, []*message]{Name: "result"}, nil)
	var step, inStep error
	_, _ = leased(r, orderOp{}, func(ctx context.Context, o order) (order, error) {
		_, step = idempotent.Step(ctx, "typed", func(context.Context) (*message, error) { panic("the step ran") })
		_, inStep = idempotent.Step(ctx, "any", func(context.Context) (any, error) { return m, nil })
		return o, inStep
	}).Call(t.Context(), "steps", order{})
	type dynamic struct{ V any }
	_, inRequest := leased(r, gen.Operation[dynamic, dynamic]{}, echo).Call(t.Context(), "k", dynamic{m})
	started := w.Start()
	for i, err := range []error{started, step, inStep, inRequest} {
		if err == nil || !strings.Contains(err.Error(), "runtime/protobuf") {
			t.Errorf("case %d: got %v", i, err)
		}
	}
	if got := fmt.Sprint(started); !strings.Contains(got, "request: ") || !strings.Contains(got, "result: ") {
		t.Errorf("got %s", got)
	}
	r.wantRuns(1)
}
