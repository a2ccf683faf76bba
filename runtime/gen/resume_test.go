package gen_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

var asStoredTenant = idempotent.WithResumeContext(func(ctx context.Context, a idempotent.Access) (context.Context, error) {
	return asTenant(ctx, a.Scopes[0]), nil
})

// instance starts a wrapper with one method, until the test ends.
func instance[R any](t *testing.T, store idempotent.Store, op gen.Operation[R, R], fn func(context.Context, R) (R, error), opts ...idempotent.Option) *gen.Method[R, R] {
	t.Helper()
	w := gen.NewWrapper(store, append(opts, quiet)...)
	m := gen.Leased(w, op, fn)
	if err := w.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Shutdown(context.Background()) })
	return m
}

func wantState(t *testing.T, store idempotent.Store, id idempotent.ID, want idempotent.State) *idempotent.Record {
	t.Helper()
	view, _ := store.Get(t.Context(), id)
	if view.State() != want {
		t.Fatalf("the key is %s, want %s", view.State(), want)
	}
	return view.Record
}

func TestResumedMethodGetsItsScopeOrDoesNotRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, op := memstore.New(), orderOp{Background: background.New, Resume: true, Scopes: byTenant, Keyspace: "a/b"}
		id := idempotent.ID{Scope: idempotent.EncodeScope("a/b", "x/y,z"), Key: "k"}
		_, _ = instance(t, store, op, failing(errors.New("crash")), idempotent.WithWorkers(0)).Call(asTenant(t.Context(), "x/y,z"), "k", order{Note: "private"})
		var tenants []any
		resumed := func(ctx context.Context, _ order) (order, error) {
			tenants = append(tenants, ctx.Value(tenantKey{}))
			return order{}, nil
		}
		w := gen.NewWrapper(store, quiet, idempotent.WithResumeContext(func(ctx context.Context, _ idempotent.Access) (context.Context, error) {
			return asTenant(ctx, "another"), nil
		}))
		gen.Leased(w, op, resumed)
		_ = w.Start()
		time.Sleep(time.Minute)
		_ = w.Shutdown(t.Context())
		wantState(t, store, id, idempotent.StateUnknown)

		instance(t, store, op, resumed, asStoredTenant)
		time.Sleep(time.Minute)
		if r := wantState(t, store, id, idempotent.StateCompleted); fmt.Sprint(tenants) != "[x/y,z]" || strings.Contains(string(r.Body)+string(r.Detail), "private") {
			t.Errorf("it ran for %v, and left %s %s", tenants, r.Body, r.Detail)
		}
	})
}

func TestResumingNeedsItsOptions(t *testing.T) {
	w := gen.NewWrapper(untouchable{})
	gen.Leased(w, orderOp{Background: background.New, Resume: true, Scopes: byTenant, Secrets: []string{"Password"}}, echo)
	for _, want := range []string{"WithResumeContext", "Password", "WithSealing", "ResumeStore"} {
		if err := w.Start(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q in: %v", want, err)
		}
	}
}

func TestStoredRequestAndErrorAreSealedAndLimited(t *testing.T) {
	store := memstore.New()
	h := instance(t, store, orderOp{Background: background.New, Resume: true}, failing(errors.New("private")),
		idempotent.WithSealing(newKey), idempotent.WithWorkers(0), idempotent.WithMaxStoredBytes(200)).Handler()
	wantProblem(t, post(h, "/", `{"note":"`+strings.Repeat("x", 200)+`"}`, keyHeader, "k"), 413, "request-too-large", "200 bytes")
	wantState(t, store, global("k"), idempotent.StateAbsent)
	wantProblem(t, post(h, "/", `{"note":"private"}`, keyHeader, "k"), 500, "internal", "")
	if r := wantState(t, store, global("k"), idempotent.StateUnknown); strings.Contains(string(r.Body)+string(r.Detail), "private") {
		t.Errorf("stored in clear: %s %s", r.Body, r.Detail)
	}
}

func TestRetryMatchesAfterAResumedAttemptWhoseValidateFilledInTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := map[string]int{}
		h := instance(t, memstore.New(), gen.Operation[booking, booking]{Background: background.New, Resume: true}, func(ctx context.Context, b booking) (booking, error) {
			key := idempotent.DownstreamKey(ctx, "charge")
			if keys[key]++; keys[key] < 3 {
				return b, errors.New("crash")
			}
			return booking{Email: b.Email}, nil
		}, idempotent.WithHashSecret(newKey)).Handler()
		post(h, "/", `{"email":"A@x"}`, keyHeader, "k")
		time.Sleep(time.Minute)
		if w := post(h, "/", `{"email":"A@x"}`, keyHeader, "k"); w.Header().Get("Idempotent-Replayed") == "" || len(keys) != 1 {
			t.Errorf("got %d %s, under the downstream keys %v", w.Code, w.Body, keys)
		}
	})
}

func TestRefusedCallerIsNotServedLaterBehindItsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, async := range []bool{false, true} {
			var runs atomic.Int64
			h := instance(t, memstore.New(), orderOp{Background: background.New, Resume: !async, Async: async, Wait: time.Second}, func(_ context.Context, o order) (order, error) {
				runs.Add(1)
				return o, &idempotent.Problem{Status: 403}
			}).Handler()
			wantProblem(t, post(h, "/", "", keyHeader, "k"), 403, "forbidden", "")
			if time.Sleep(time.Hour); runs.Load() != 1 {
				t.Errorf("async is %v, and it ran %d times", async, runs.Load())
			}
		}
	})
}

// runtime.Goexit stands for a crash: the attempt stores nothing, and its lease lapses.
func TestRequestThatCrashesItsProcessIsTriedEverMoreRarelyAndThenHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, start := memstore.New(), time.Now()
		var at []time.Duration
		_, _ = instance(t, store, orderOp{Background: background.New, Async: true, Resume: true}, func(context.Context, order) (order, error) {
			at = append(at, time.Since(start))
			runtime.Goexit()
			return order{}, nil
		}).Call(t.Context(), "k", order{})
		time.Sleep(12 * time.Hour)
		if r := wantState(t, store, global("k"), idempotent.StateUnknown); !r.Held() || len(at) != 25 || at[1] > 20*time.Second || at[24]-at[23] < 7*time.Minute {
			t.Errorf("held: %v, after attempts at %v", r.Held(), at)
		}
	})
}

func TestAsyncAnswers202UntilItIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, op := memstore.New(), orderOp{Background: background.New, Async: true, Status: 201}
		slow := func(_ context.Context, o order) (order, error) { time.Sleep(time.Second); return o, nil }
		m := instance(t, store, op, slow, idempotent.WithWorkers(0), idempotent.WithMaxBacklog(2))
		for _, key := range []string{"a", "a", "b", "a"} {
			if w := post(m.Handler(), "/", `{"amount":1}`, keyHeader, key); w.Code != 202 || w.Header().Get("Retry-After") == "" {
				t.Fatalf("key %s: %d %v", key, w.Code, w.Header())
			}
		}
		wantProblem(t, post(m.Handler(), "/", `{"amount":1}`, keyHeader, "c"), 503, "unavailable", "")
		wantProblem(t, post(m.Handler(), "/", `{"amount":2}`, keyHeader, "a"), 422, "key-reused", "")
		wantProblem(t, post(m.Handler(), "/", `{"amount":-1}`, keyHeader, "c"), 400, "request-invalid", "")
		wantProblem(t, post(m.Handler(), "/", `{"amount":1}`), 400, "key-missing", "")
		if w := post(m.StatusHandler(), "/?key=a", ""); !strings.HasPrefix(w.Body.String(), `{"state":"queued"`) || w.Header().Get("Retry-After") == "" {
			t.Errorf("the status is %v %s", w.Header(), w.Body)
		}

		op.Wait = 2 * time.Second
		waiting := instance(t, store, op, slow).Handler()
		time.Sleep(2 * time.Second)
		wantBody(t, post(m.Handler(), "/", `{"amount":1}`, keyHeader, "a"), 201, `{"amount":1}`, true)
		start := time.Now()
		if w := post(waiting, "/", `{"amount":1}`, keyHeader, "c"); w.Code != 201 || time.Since(start) > 1100*time.Millisecond {
			t.Errorf("with wait=: %d after %v", w.Code, time.Since(start))
		}
	})
}

func TestBackgroundWorkLeavesRoomForCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, op := memstore.New(), orderOp{Background: background.New, Resume: true}
		front := instance(t, store, op, failing(errors.New("crash")), idempotent.WithWorkers(0))
		for i := range 100 {
			_, _ = front.Call(t.Context(), fmt.Sprint(i), order{Amount: 5})
		}
		m := instance(t, store, op, func(_ context.Context, o order) (order, error) {
			time.Sleep(time.Duration(o.Amount) * time.Second)
			return o, nil
		}, idempotent.WithMaxRunning(4))
		time.Sleep(3 * time.Second)
		start := time.Now()
		if _, err := m.Call(t.Context(), "live", order{}); err != nil || time.Since(start) != 0 {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
		time.Sleep(time.Hour)
		for i := range 100 {
			wantState(t, store, global(fmt.Sprint(i)), idempotent.StateCompleted)
		}
	})
}

func TestHashOfASealedSecretConfirmsNoGuess(t *testing.T) {
	hashUnder := func(key []byte) []byte {
		store := memstore.New()
		_, _ = instance(t, store, orderOp{Background: background.New, Resume: true, Secrets: []string{"Note"}}, echo, idempotent.WithSealing(key)).Call(t.Context(), "k", order{Note: "123"})
		rotated := instance(t, store, orderOp{}, echo, idempotent.WithSealing(bytes.Repeat([]byte{9}, 32), key))
		if res, err := rotated.Call(t.Context(), "k", order{Note: "123"}); err != nil || !res.Replayed {
			t.Errorf("got %+v, %v", res, err)
		}
		return wantState(t, store, global("k"), idempotent.StateCompleted).Hash
	}
	if a, b := hashUnder(newKey), hashUnder(bytes.Repeat([]byte{7}, 32)); bytes.Equal(a, b) {
		t.Error("the hash does not depend on the key")
	}
}
