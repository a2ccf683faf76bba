package gen_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/memstore"
)

func TestHeldRecordRunsWhenAnOperatorResumesIt(t *testing.T) {
	for name, op := range map[string]orderOp{"async": {Background: background.New, Async: true}, "resume past its ttl": {Background: background.New, Resume: true, TTL: time.Hour}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, mended := memstore.New(), time.Now().Add(6*time.Hour)
				m := instance(t, store, op, func(_ context.Context, o order) (order, error) {
					if time.Now().Before(mended) {
						return o, idempotent.Retryable(errors.New("connection refused"))
					}
					return o, nil
				})
				_, _ = m.Call(t.Context(), "k", order{})
				time.Sleep(7 * time.Hour)
				view, _ := store.Get(t.Context(), global("k"))
				if err := background.ResumeNow(t.Context(), engine.New(engine.Config{Store: store, StoreTimeout: time.Second}), global("k"), view); err != nil {
					t.Fatal(err)
				}
				time.Sleep(time.Minute)
				wantState(t, store, global("k"), idempotent.StateCompleted)
			})
		})
	}
}

func TestOperatorCannotResumeWhatItsPolicyHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New()
		_, _ = instance(t, store, orderOp{Background: background.New, Async: true}, failing(errors.New("timeout"))).Call(t.Context(), "k", order{})
		time.Sleep(time.Minute)
		view, _ := store.Get(t.Context(), global("k"))
		err := background.ResumeNow(t.Context(), engine.New(engine.Config{Store: store, StoreTimeout: time.Second}), global("k"), view)
		if err == nil || !strings.Contains(err.Error(), "settle or release") {
			t.Errorf("got %v", err)
		}
	})
}
