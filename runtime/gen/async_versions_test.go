package gen_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

func TestVersionWithoutAsyncKeepsAnAcceptedRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New()
		_, _ = instance(t, store, orderOp{Background: background.New, Async: true}, echo, idempotent.WithWorkers(0)).Call(t.Context(), "k", order{})
		_, _ = instance(t, store, orderOp{}, failing(idempotent.Retryable(errors.New("busy")))).Call(t.Context(), "k", order{})
		instance(t, store, orderOp{Background: background.New, Async: true}, echo)
		time.Sleep(time.Hour)
		wantState(t, store, global("k"), idempotent.StateCompleted)
	})
}

func TestNo202WhileAVersionWithoutAsyncRunsTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New()
		old := instance(t, store, orderOp{}, func(_ context.Context, o order) (order, error) {
			time.Sleep(time.Second)
			return o, idempotent.Retryable(errors.New("busy"))
		})
		go func() { _, _ = old.Call(t.Context(), "k", order{}) }()
		synctest.Wait()
		w := post(instance(t, store, orderOp{Background: background.New, Async: true}, echo).Handler(), "/", "", keyHeader, "k")
		wantProblem(t, w, 409, "in-progress", "")
		time.Sleep(time.Minute)
	})
}

func TestNo202ForABadBodyWhileTheKeysTransactionRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.WithTx(0)
		w := gen.NewWrapper(store, quiet)
		h := gen.Transactional(w, store, orderOp{Background: background.New, Async: true}, func(_ context.Context, _ int, o order) (order, error) {
			time.Sleep(5 * time.Second)
			return o, nil
		}).Handler()
		_ = w.Start()
		defer func() { _ = w.Shutdown(t.Context()) }()
		post(h, "/", `{"amount":1}`, keyHeader, "k")
		time.Sleep(2 * time.Second)
		for body, want := range map[string]int{`{"amount":-7}`: 400, `{"amount":2}`: 422, `{"amount":1}`: 202} {
			if got := post(h, "/", body, keyHeader, "k"); got.Code != want {
				t.Errorf("%s got %d, want %d", body, got.Code, want)
			}
		}
	})
}
