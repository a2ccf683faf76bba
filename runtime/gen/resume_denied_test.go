package gen_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

func TestDeniedAsyncAttemptKeepsAFinishedStepUnresolved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, attempts, charges := memstore.New(), 0, 0
		m := instance(t, store, orderOp{Background: background.New, Async: true, Resume: true}, func(ctx context.Context, o order) (order, error) {
			if attempts++; attempts == 2 {
				return o, &idempotent.Problem{Status: 403}
			}
			_, _ = idempotent.Step(ctx, "charge", func(context.Context) (int, error) { charges++; return 1, nil })
			if attempts == 1 {
				return o, errors.New("timeout")
			}
			return o, nil
		})
		_, _ = m.Call(t.Context(), "k", order{})
		time.Sleep(time.Minute)
		if status, _ := m.Lookup(t.Context(), "k"); status.State != idempotent.StateCompleted || charges != 1 {
			t.Errorf("after %d charges, the key is %s: %v", charges, status.State, status.Err)
		}
	})
}

func TestCallerRefusedOnItsRetryIsNotServedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers, effects := []error{idempotent.Retryable(errors.New("busy")), &idempotent.Problem{Status: 403}}, 0
		h := instance(t, memstore.New(), orderOp{Background: background.New, Resume: true}, func(_ context.Context, o order) (_ order, err error) {
			if len(answers) == 0 {
				effects++
				return o, nil
			}
			err, answers = answers[0], answers[1:]
			return o, err
		}).Handler()
		wantProblem(t, post(h, "/", "", keyHeader, "k"), 503, "unavailable", "")
		wantProblem(t, post(h, "/", "", keyHeader, "k"), 403, "forbidden", "")
		if time.Sleep(time.Minute); effects != 0 {
			t.Errorf("%d effects after the 403", effects)
		}
	})
}
