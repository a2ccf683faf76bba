package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

func post(h http.Handler, key string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil)
	r.Header.Set("Idempotency-Key", key)
	h.ServeHTTP(w, r)
	return w
}

func TestConstructionReportsEveryFault(t *testing.T) {
	w := gen.NewWrapper((*memstore.Store)(nil), idempotent.WithLease(0), idempotent.WithAuthorizer(nil),
		idempotent.WithError(context.Canceled, 400, "x"), idempotent.WithError(context.DeadlineExceeded, 400, "x"))
	gen.Leased(w, orderOp{Name: "a", Scopes: []gen.Scope{{Name: "tenant"}}}, echo)
	gen.Leased(w, orderOp{Name: "b", Hash: []string{"Gone"}}, echo)
	type unreadable struct{ Done chan int }
	gen.Leased(w, gen.Operation[unreadable, unreadable]{}, echo)
	gen.Leased(w, orderOp{Name: "b"}, echo)
	err := w.Start()
	for _, want := range []string{"store is nil", "WithLease", "WithAuthorizer", `code "x"`, `scope "tenant" is nil`, `"Gone"`, "field Done", "two methods"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q in: %v", want, err)
		}
	}
}

func TestCancellingTheCallerStopsNothingThatHasStarted(t *testing.T) {
	r := newRig(t)
	ctx, hangUp := context.WithCancel(t.Context())
	m := leased(r, orderOp{}, func(ctx context.Context, o order) (order, error) {
		hangUp()
		return o, ctx.Err()
	})
	if _, err := m.Call(ctx, "k", order{}); err != nil {
		t.Fatal(err)
	}
	if _, err := m.Call(ctx, "too late", order{}); !errors.Is(err, context.Canceled) || idempotent.IsFinal(err) {
		t.Fatal(err)
	}
	r.wantRuns(1)
}

func TestShutdownWaitsForRunningMethods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		inner := leased(r, orderOp{}, echo)
		m := leased(r, orderOp{}, func(ctx context.Context, o order) (order, error) {
			time.Sleep(10 * time.Second)
			res, err := inner.Call(ctx, "inner", o)
			return res.Value, err
		})
		go func() { _, _ = m.Call(t.Context(), "k", order{}) }()
		synctest.Wait()
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := r.Shutdown(brief); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		w := post(m.Handler(), "new")
		var p idempotent.Problem
		if err := json.Unmarshal(w.Body.Bytes(), &p); err != nil || w.Code != 503 || p.Status != 503 || p.Code != "unavailable" {
			t.Errorf("a new call got %d %s", w.Code, w.Body)
		}
		if err := r.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		if s, _ := m.Lookup(t.Context(), "k"); s.State != idempotent.StateCompleted {
			t.Fatalf("the key is %s", s.State)
		}
	})
}

// The bubble also fails the test if any goroutine is left.
func TestNothingRemainsAfterRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, idempotent.WithMaxRunning(5000))
		slow := func(_ context.Context, o order) (order, error) { time.Sleep(time.Minute / 4); return o, nil }
		op := orderOp{TTL: time.Hour, Wait: time.Second}
		methods := []*gen.Method[order, order]{leased(r, op, slow), transactional(r, op, slow)}
		e := engineOf(r.Wrapper)
		const keys = 2500
		for i := range 2 * keys {
			go func() { _, _ = methods[i/2%2].Call(t.Context(), fmt.Sprint(i/2), order{}) }()
		}
		time.Sleep(time.Hour + 3*time.Minute)
		r.wantRuns(keys)
		if left, _ := r.store.Sweep(t.Context(), keys); left != 0 || e.KeysInUse() != 0 {
			t.Fatalf("%d records and %d map entries remain", left, e.KeysInUse())
		}
	})
}

func TestWaitEndsWithInProgressOrARunOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		m := transactional(r, orderOp{Wait: 2 * time.Second}, func(_ context.Context, o order) (order, error) {
			if r.runs.Load() > 1 {
				return o, nil
			}
			time.Sleep(3 * time.Second)
			return o, errors.New("rolled back")
		})
		go func() { _, _ = m.Call(t.Context(), "k", order{}) }()
		synctest.Wait()
		start := time.Now()
		if _, err := m.Call(t.Context(), "k", order{}); !errors.Is(err, idempotent.ErrInProgress) || time.Since(start) != 2*time.Second {
			t.Fatalf("after %v: %v", time.Since(start), err)
		}
		if res, err := m.Call(t.Context(), "k", order{}); err != nil || res.Replayed || time.Since(start) != 3*time.Second {
			t.Fatalf("after %v: %+v, %v", time.Since(start), res, err)
		}
	})
}

func TestNestedCallHasItsOwnKeyStepsAndHeaders(t *testing.T) {
	r := newRig(t)
	var steps []string
	work := func(ctx context.Context) error {
		_, err := idempotent.Step(ctx, "charge", func(ctx context.Context) (int, error) {
			steps = append(steps, idempotent.DownstreamKey(ctx, "charge"))
			return 1, nil
		})
		return err
	}
	inner := leased(r, orderOp{NoKeyRun: true}, func(ctx context.Context, o order) (order, error) {
		idempotent.ResponseHeader(ctx).Set("Location", "/inner")
		return o, work(ctx)
	})
	outer := leased(r, orderOp{}, func(ctx context.Context, o order) (order, error) {
		err := work(ctx)
		for _, key := range []string{"", "", "own"} {
			_, innerErr := inner.Call(ctx, key, o)
			err = errors.Join(err, innerErr)
		}
		return o, err
	})
	w := post(outer.Handler(), "k")
	distinct := map[string]bool{}
	for _, key := range steps {
		distinct[key] = true
	}
	if w.Code != 200 || len(distinct) != 4 || w.Header().Get("Location") != "" {
		t.Fatalf("%d %v; downstream keys %v", w.Code, w.Header(), steps)
	}
}

func TestNestedRefusalSaysNothingOfTheOuterEffect(t *testing.T) {
	r := newRig(t)
	for i, innerErr := range []error{idempotent.Retryable(errors.New("x")), &idempotent.Problem{Status: 429}, idempotent.ErrInProgress} {
		inner := transactional(r, orderOp{}, failing(innerErr))
		outer := leased(r, orderOp{}, func(ctx context.Context, o order) (order, error) {
			_, err := inner.Call(ctx, "inner", o)
			return o, fmt.Errorf("after charging: %w", err)
		})
		if _, err := outer.Call(t.Context(), fmt.Sprint(i), order{}); !errors.Is(err, idempotent.ErrOutcomeUnknown) {
			t.Errorf("%v became %v", innerErr, err)
		}
	}
}

func TestCallInsideItsOwnKeyIsAnErrorAndNotStored(t *testing.T) {
	r := newRig(t)
	inner := leased(r, orderOp{Wait: time.Hour}, echo)
	var kept context.Context
	outer := transactional(r, orderOp{}, func(ctx context.Context, o order) (order, error) {
		kept = context.WithoutCancel(ctx)
		res, err := inner.Call(ctx, "k", o)
		return res.Value, err
	})
	if _, err := outer.Call(t.Context(), "k", order{}); err == nil || idempotent.IsFinal(err) || !strings.Contains(err.Error(), "protect it once") {
		t.Fatal(err)
	}
	if _, err := inner.Call(kept, "k", order{}); err != nil {
		t.Fatalf("once the outer call is over: %v", err)
	}
}

func TestDownstreamKeyIsStable(t *testing.T) {
	var got []string
	r := newRig(t)
	m := leased(r, orderOp{Name: "pay", Scopes: byTenant}, func(ctx context.Context, o order) (order, error) {
		got = []string{idempotent.DownstreamKey(ctx, "charge"), idempotent.DownstreamKey(ctx, "refund")}
		return o, nil
	})
	_, _ = m.Call(asTenant(t.Context(), "acme"), "k", order{Amount: 1})
	// Providers remember these, so they must never change.
	if got[0] != "2b3b24f2-86dd-87f7-8717-d075a2a72a3f" || got[1] == got[0] || idempotent.UUIDKey(got[0]) != nil {
		t.Fatalf("got %v", got)
	}
	if first := idempotent.DownstreamKey(t.Context(), "x"); first == idempotent.DownstreamKey(t.Context(), "x") {
		t.Fatal("a bare context gave the same key twice")
	}
}

func TestMisusedStepsAreErrors(t *testing.T) {
	effects := 0
	step := func(ctx context.Context) error {
		_, err := idempotent.Step(ctx, "one", func(context.Context) (string, error) {
			effects++
			return strings.Repeat("x", 200), nil
		})
		return err
	}
	wantError := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := step(t.Context()); err != nil || effects != 1 {
		t.Fatalf("on a bare context: %d effects, %v", effects, err)
	}
	r := newRig(t, idempotent.WithMaxStoredBytes(100))
	_, err := transactional(r, orderOp{}, func(ctx context.Context, o order) (order, error) { return o, step(ctx) }).Call(t.Context(), "tx", order{})
	wantError(err, "inside a transaction")

	var kept context.Context
	m := leased(r, orderOp{Rerun: true}, func(ctx context.Context, o order) (order, error) {
		kept = context.WithoutCancel(ctx)
		if err := step(ctx); err != nil {
			return o, err
		}
		return o, step(ctx)
	})
	_, err = m.Call(t.Context(), "k", order{})
	wantError(err, "already used")
	_, err = m.Call(t.Context(), "k", order{})
	wantError(err, "too large")
	wantError(step(kept), "already returned")
	if effects != 2 {
		t.Fatalf("%d effects, want 2", effects)
	}
}

// slowStore takes a second over each call, and counts them.
type slowStore struct {
	idempotent.Store
	calls atomic.Int64
}

func (s *slowStore) Get(ctx context.Context, id idempotent.ID) (idempotent.View, error) {
	defer time.Sleep(time.Second)
	s.calls.Add(1)
	return s.Store.Get(ctx, id)
}

func (s *slowStore) Swap(ctx context.Context, w idempotent.Write) (idempotent.View, bool, error) {
	defer time.Sleep(time.Second)
	s.calls.Add(1)
	return s.Store.Swap(ctx, w)
}

func TestDuplicatesShareAReadButNeverAnOlderOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := memstore.New()
		store := &slowStore{Store: records}
		m := gen.Leased(gen.NewWrapper(store), orderOp{}, echo)
		_, _ = m.Call(t.Context(), "k", order{})
		store.calls.Store(0)
		var wg sync.WaitGroup
		ask := func(i int64) {
			wg.Go(func() {
				if res, err := m.Call(t.Context(), "k", order{Amount: i % 2}); res.Replayed != (i%2 == 0) || errors.Is(err, idempotent.ErrKeyReused) != (i%2 == 1) {
					t.Errorf("caller %d got %+v, %v", i, res, err)
				}
			})
		}
		for i := range int64(100) {
			ask(i)
		}
		if wg.Wait(); store.calls.Load() > 3 {
			t.Errorf("%d store calls for 100 duplicates", store.calls.Load())
		}

		// One goes to the store, and the other's read is under way when the record expires.
		ask(0)
		ask(0)
		time.Sleep(time.Second / 2)
		records.Advance(48 * time.Hour)
		if res, err := m.Call(t.Context(), "k", order{}); err != nil || res.Replayed {
			t.Errorf("after the record expired: %+v, %v", res, err)
		}
	})
}
