package background_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

// The race detector can crash when two threads fire the timers of a synctest bubble.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	m.Run()
}

type (
	job struct {
		Tenant string `json:"tenant"`
		Amount int    `json:"amount"`
	}
	operation = gen.Operation[job, job]
)

var (
	errLost   = errors.New("lost")
	errBusy   = idempotent.Retryable(errors.New("busy"))
	noWorkers = idempotent.WithWorkers(0)
)

// A fleet is instances on one store, with a list of the runs that they have started.
type fleet struct {
	t     *testing.T
	store *pooled
	mu    sync.Mutex
	runs  []string // by tenant
}

// A pooled store has that many connections, or any number if that is zero.
type pooled struct {
	*memstore.TxStore[struct{}]
	connections int
	// swap, if set, takes the place of each write, which it may make.
	swap func(write func() (storage.View, bool, error)) (storage.View, bool, error)
	// blind, if set, says when it finds no work.
	blind func() bool
}

func (p *pooled) Due(ctx context.Context, q storage.DueQuery) ([]storage.Due, error) {
	if p.blind != nil && p.blind() {
		return nil, errLost
	}
	return p.TxStore.Due(ctx, q)
}

func (p *pooled) Swap(ctx context.Context, w storage.Write) (storage.View, bool, error) {
	write := func() (storage.View, bool, error) { return p.TxStore.Swap(ctx, w) }
	if p.swap != nil {
		return p.swap(write)
	}
	return write()
}

func (p *pooled) Capacity(context.Context, string) storage.Capacity {
	return storage.Capacity{Pool: p, Claims: p.connections}
}

func inBubble(t *testing.T, test func(f *fleet)) {
	synctest.Test(t, func(t *testing.T) { test(&fleet{t: t, store: &pooled{TxStore: memstore.WithTx(struct{}{})}}) })
}

type instance struct {
	*gen.Wrapper
	*gen.Method[job, job]
}

func (f *fleet) start(transactional bool, op operation, body func(context.Context, job) error, opts ...idempotent.Option) instance {
	op.Name, op.Background, op.Scopes = "work", background.New, []gen.Scope{{Name: "tenant", Field: "Tenant"}}
	run := func(ctx context.Context, j job) (job, error) {
		f.mu.Lock()
		f.runs = append(f.runs, j.Tenant)
		f.mu.Unlock()
		return j, body(ctx, j)
	}
	in := instance{Wrapper: gen.NewWrapper(f.store, append(opts, idempotent.WithLogger(slog.New(slog.DiscardHandler)))...)}
	if transactional {
		in.Method = gen.Transactional(in.Wrapper, f.store, op, func(ctx context.Context, _ struct{}, j job) (job, error) { return run(ctx, j) })
	} else {
		in.Method = gen.Leased(in.Wrapper, op, run)
	}
	if err := in.Start(); err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = in.Shutdown(context.Background()) })
	return in
}

func (f *fleet) ran(tenant string) (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(f.runs), func(t string) bool { return t != tenant }))
}

func (f *fleet) send(in instance, tenant string, n int, want error) {
	f.t.Helper()
	for i := range n {
		if _, err := in.Call(f.t.Context(), fmt.Sprint(i), job{Tenant: tenant}); !errors.Is(err, want) {
			f.t.Fatalf("request %d of %s got %v, want %v", i, tenant, err, want)
		}
	}
}

func (f *fleet) wantState(n int, want idempotent.State) {
	f.t.Helper()
	for i := range n {
		if v, _ := f.store.Get(f.t.Context(), idempotent.ID{Scope: "a", Key: fmt.Sprint(i)}); v.State() != want {
			f.t.Fatalf("request %d is %s, want %s", i, v.State(), want)
		}
	}
}

func taking(d time.Duration) func(context.Context, job) error {
	return func(ctx context.Context, _ job) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestRequestThatHasNotStartedOutlivesItsTTLAndAStop(t *testing.T) {
	inBubble(t, func(f *fleet) {
		f.store.connections = 2 // so most workers are waiting for one at each stop
		op := operation{Async: true, TTL: time.Hour}
		f.send(f.start(true, op, nil, noWorkers), "a", 20, idempotent.ErrInProgress)
		time.Sleep(2 * time.Hour)
		for range 3 {
			in := f.start(true, op, taking(time.Second))
			time.Sleep(1500 * time.Millisecond)
			_ = in.Shutdown(f.t.Context())
		}
		f.start(true, op, taking(0))
		time.Sleep(30 * time.Second)
		if f.wantState(20, idempotent.StateCompleted); f.ran("a") != 20 {
			f.t.Errorf("%d runs", f.ran("a"))
		}
	})
}

func TestAttemptThatAStopRollsBackDoesNotCount(t *testing.T) {
	deaf := func(context.Context, job) error { time.Sleep(10 * time.Second); return nil }
	for _, body := range []func(context.Context, job) error{taking(10 * time.Second), deaf} {
		inBubble(t, func(f *fleet) {
			op, twice := operation{Async: true}, idempotent.WithMaxResumes(2)
			f.send(f.start(true, op, nil, noWorkers), "a", 1, idempotent.ErrInProgress)
			for deploy := 1; deploy <= 3; deploy++ {
				in := f.start(true, op, body, twice)
				time.Sleep(2 * time.Second)
				ctx, cancel := context.WithTimeout(f.t.Context(), time.Second)
				err := in.Shutdown(ctx)
				cancel()
				v, _ := f.store.Get(f.t.Context(), idempotent.ID{Scope: "a", Key: "0"})
				if err == nil || f.ran("a") != deploy || bytes.Contains(v.Record.Detail, []byte("resumes")) {
					f.t.Fatalf("deploy %d: %v, after %d runs, left %s", deploy, err, f.ran("a"), v.Record.Detail)
				}
				time.Sleep(time.Minute)
				f.wantState(1, idempotent.StateQueued)
			}
			f.start(true, op, body, twice)
			time.Sleep(time.Minute)
			f.wantState(1, idempotent.StateCompleted)
		})
	}
}

func TestLastAttemptIsNotHeldWhileItWaitsForAConnection(t *testing.T) {
	inBubble(t, func(f *fleet) {
		f.store.connections = 2 // of which the background gets one
		op, once, lease := operation{Async: true}, idempotent.WithMaxResumes(1), idempotent.WithLease(time.Second)
		f.send(f.start(true, op, nil, noWorkers), "a", 4, idempotent.ErrInProgress)
		for range 2 {
			f.start(true, op, taking(3*time.Second), once, lease)
		}
		for range 600 {
			time.Sleep(100 * time.Millisecond)
			for i := range 4 {
				if v, _ := f.store.Get(f.t.Context(), idempotent.ID{Scope: "a", Key: fmt.Sprint(i)}); v.Record.Held() {
					f.t.Fatalf("request %d is held: %s", i, v.Record.Detail)
				}
			}
		}
		if f.wantState(4, idempotent.StateCompleted); f.ran("a") != 4 {
			f.t.Errorf("%d runs", f.ran("a"))
		}
	})
}

func TestAttemptThatAnOutageKeepsFromStartingDoesNotCount(t *testing.T) {
	for name, outage := range map[string]struct{ from, landsUntil time.Duration }{
		"the count's reply is lost":      {0, time.Millisecond},
		"the count cannot be taken back": {time.Second, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fleet) {
				op, start := operation{Async: true}, time.Now()
				f.send(f.start(true, op, nil, noWorkers), "a", 2, idempotent.ErrInProgress)
				f.store.connections = 2 // so the second request waits for the first, and gives up
				f.store.swap = func(write func() (storage.View, bool, error)) (storage.View, bool, error) {
					switch now := time.Since(start); {
					case now < outage.from || now > 10*time.Second:
						return write()
					case now < outage.landsUntil:
						_, _, _ = write()
					}
					return storage.View{}, false, errLost
				}
				f.start(true, op, taking(8*time.Second), idempotent.WithMaxResumes(1), idempotent.WithStoreTimeout(5*time.Second))
				time.Sleep(5 * time.Minute)
				if f.wantState(2, idempotent.StateCompleted); f.ran("a") != 2 {
					f.t.Errorf("%d runs", f.ran("a"))
				}
			})
		})
	}
}

// startCutOff starts an instance that takes one request, and loses the store at its first write.
// It has it back after d. first takes the place of that write.
func (f *fleet) startCutOff(d time.Duration, first func(write func()) error, start func() instance) {
	shared, until := f.store, time.Now().Add(d)
	var begun atomic.Bool
	f.store = &pooled{TxStore: shared.TxStore, swap: func(write func() (storage.View, bool, error)) (v storage.View, ok bool, err error) {
		switch {
		case !begun.Swap(true):
			err = first(func() { v, ok, _ = write() })
			return v, ok, err
		case time.Now().Before(until):
			return v, false, errLost
		}
		return write()
	}}
	f.store.blind = begun.Load
	start()
	f.store = shared
	synctest.Wait()
}

func TestLateInstanceDoesNotReviveARequestThatIsDoneAndForgotten(t *testing.T) {
	for name, late := range map[string]struct {
		transactional bool
		first         func(write func()) error
	}{
		"its claim is to be withdrawn": {false, func(func()) error { return errLost }},
		"it is paused after its count": {true, func(write func()) error { write(); time.Sleep(2 * time.Hour); return nil }},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fleet) {
				op := operation{Async: true, TTL: time.Hour}
				f.send(f.start(late.transactional, op, nil, noWorkers), "a", 1, idempotent.ErrInProgress)
				f.startCutOff(2*time.Hour, late.first, func() instance { return f.start(late.transactional, op, taking(0)) })
				f.start(late.transactional, op, taking(0))
				time.Sleep(time.Minute)
				f.wantState(1, idempotent.StateCompleted)
				if time.Sleep(2 * time.Hour); f.ran("a") != 1 {
					t.Errorf("%d runs", f.ran("a"))
				}
			})
		})
	}
}

func TestHoldForAnAttemptThatNeverStartedIsLifted(t *testing.T) {
	for _, transactional := range []bool{true, false} {
		inBubble(t, func(f *fleet) {
			op, once := operation{Async: true}, idempotent.WithMaxResumes(1)
			f.send(f.start(transactional, op, nil, noWorkers), "a", 1, idempotent.ErrInProgress)
			f.startCutOff(5*time.Minute, func(write func()) error { write(); return errLost }, func() instance { return f.start(transactional, op, taking(0), once) })
			f.start(transactional, op, taking(0), once)
			time.Sleep(10 * time.Minute)
			f.wantState(1, idempotent.StateCompleted)
		})
	}
}

func TestWaitForAConnectionUsesUpNoAttemptUnderAShortLease(t *testing.T) {
	inBubble(t, func(f *fleet) {
		f.store.connections = 2 // of which the background gets one
		op := operation{Async: true, Timeout: 2 * time.Minute}
		in := f.start(true, op, func(ctx context.Context, j job) error {
			if j.Tenant == "slow" {
				return taking(time.Minute)(ctx, j)
			}
			return errBusy
		}, idempotent.WithMaxResumes(5), idempotent.WithLease(time.Second))
		f.send(in, "slow", 1, idempotent.ErrInProgress)
		synctest.Wait()
		f.send(in, "a", 1, idempotent.ErrInProgress)
		if time.Sleep(5 * time.Minute); f.ran("a") != 5 {
			t.Errorf("held after %d runs of 5", f.ran("a"))
		}
	})
}

func TestStepsDoNotMoveTheEndOfTheTTL(t *testing.T) {
	for name, c := range map[string]struct {
		takes time.Duration
		step  func(context.Context) (int, error)
		runs  int
	}{
		"an attempt ends before it": {40 * time.Second, func(ctx context.Context) (int, error) {
			return idempotent.Step(ctx, "s", func(context.Context) (int, error) { return 1, nil })
		}, 2},
		"an attempt ends after it": {70 * time.Second, func(ctx context.Context) (int, error) {
			return idempotent.TxStep(ctx, "s", func(context.Context, struct{}) (int, error) { return 1, nil })
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fleet) {
				f.send(f.start(false, operation{Async: true, TTL: time.Minute, Timeout: 2 * time.Minute}, func(ctx context.Context, _ job) error {
					time.Sleep(c.takes)
					if _, err := c.step(ctx); err != nil {
						return err
					}
					return errBusy
				}), "a", 1, idempotent.ErrInProgress)
				if time.Sleep(10 * time.Minute); f.ran("a") != c.runs {
					t.Errorf("%d runs, want %d", f.ran("a"), c.runs)
				}
			})
		})
	}
}

func TestStopTakesBackACountWhoseReplyIsSlow(t *testing.T) {
	inBubble(t, func(f *fleet) {
		op := operation{Async: true}
		f.send(f.start(true, op, nil, noWorkers), "a", 1, idempotent.ErrInProgress)
		var in instance
		f.startCutOff(0, func(write func()) error { write(); time.Sleep(5 * time.Second); return nil }, func() instance {
			in = f.start(true, op, taking(0))
			return in
		})
		ctx, cancel := context.WithTimeout(f.t.Context(), time.Second)
		defer cancel()
		_ = in.Shutdown(ctx)
		if v, _ := f.store.Get(f.t.Context(), idempotent.ID{Scope: "a", Key: "0"}); bytes.Contains(v.Record.Detail, []byte("resumes")) {
			t.Errorf("it left %s", v.Record.Detail)
		}
	})
}

func TestLastAttemptIsReportedAndIsNotUnknownIfItHadNoEffect(t *testing.T) {
	for _, transactional := range []bool{true, false} {
		inBubble(t, func(f *fleet) {
			outcomes := make(chan idempotent.Outcome, 10)
			observer := idempotent.WithObserver(func(ctx context.Context, _ string) (context.Context, func(idempotent.Event)) {
				return ctx, func(e idempotent.Event) { outcomes <- e.Outcome }
			})
			front := f.start(transactional, operation{Async: true}, nil, noWorkers)
			f.send(front, "a", 1, idempotent.ErrInProgress)
			f.start(transactional, operation{Async: true}, func(context.Context, job) error { return errBusy }, observer, idempotent.WithMaxResumes(3))
			time.Sleep(time.Hour)
			if len(outcomes) != 3 || fmt.Sprint(<-outcomes, " ", <-outcomes, " ", <-outcomes) != "error error held" {
				f.t.Errorf("transactional is %v, and the outcomes are not error, error and held", transactional)
			}
			f.wantState(1, idempotent.StateQueued)
			f.send(front, "a", 1, idempotent.ErrInProgress)
		})
	}
}

func TestHoldAfterACrashIsReported(t *testing.T) {
	inBubble(t, func(f *fleet) {
		held := make(chan bool, 10)
		observer := idempotent.WithObserver(func(ctx context.Context, _ string) (context.Context, func(idempotent.Event)) {
			return ctx, func(e idempotent.Event) {
				if e.Outcome == idempotent.OutcomeHeld {
					held <- true
				}
			}
		})
		crash := func(context.Context, job) error { runtime.Goexit(); return nil }
		f.send(f.start(true, operation{Async: true}, crash, observer, idempotent.WithMaxResumes(2)), "a", 1, idempotent.ErrInProgress)
		time.Sleep(time.Hour)
		if f.wantState(1, idempotent.StateQueued); len(held) != 1 || f.ran("a") != 2 {
			f.t.Errorf("%d reports after %d runs", len(held), f.ran("a"))
		}
	})
}

func TestBackgroundWaitsForRetryAfter(t *testing.T) {
	for _, transactional := range []bool{true, false} {
		for _, asDate := range []bool{true, false} {
			inBubble(t, func(f *fleet) {
				f.send(f.start(transactional, operation{Async: true}, func(ctx context.Context, _ job) error {
					if idempotent.ResponseHeader(ctx).Set("Retry-After", "60"); asDate {
						idempotent.ResponseHeader(ctx).Set("Retry-After", time.Now().UTC().Add(time.Minute).Format(http.TimeFormat))
					}
					return &idempotent.Problem{Status: http.StatusTooManyRequests}
				}), "a", 1, idempotent.ErrInProgress)
				time.Sleep(59 * time.Second)
				before := f.ran("a")
				if time.Sleep(4 * time.Second); before != 1 || f.ran("a") != 2 {
					f.t.Errorf("%d runs before the minute, and %d after", before, f.ran("a"))
				}
			})
		}
	}
}

func TestFloodDelaysNeitherAnotherScopeNorRecovery(t *testing.T) {
	inBubble(t, func(f *fleet) {
		op, limit := operation{Async: true, Resume: true}, idempotent.WithMaxBacklog(2000)
		front := f.start(false, op, nil, noWorkers, limit)
		f.send(front, "flood", 2000, idempotent.ErrInProgress)
		if _, err := front.Call(f.t.Context(), "more", job{Tenant: "flood"}); !errors.Is(err, idempotent.ErrUnavailable) {
			f.t.Fatalf("past the limit: %v", err)
		}
		time.Sleep(time.Second)
		f.send(front, "early", 5, idempotent.ErrInProgress)
		f.send(f.start(false, operation{Resume: true}, func(context.Context, job) error { return errLost }, noWorkers), "abandoned", 1, errLost)
		time.Sleep(time.Second)
		f.start(false, op, taking(time.Second))
		time.Sleep(1500 * time.Millisecond)
		if f.ran("early") != 5 || f.ran("abandoned") != 2 {
			f.t.Fatalf("the runs are %v", f.runs)
		}
		for i := range 20 {
			f.send(front, fmt.Sprint("quiet", i), 1, idempotent.ErrInProgress)
			if time.Sleep(2300 * time.Millisecond); f.ran(fmt.Sprint("quiet", i)) != 1 {
				f.t.Fatalf("quiet tenant %d has not started", i)
			}
		}
		time.Sleep(time.Second)
		before := f.ran("flood")
		if time.Sleep(10 * time.Second); f.ran("flood")-before != 160 {
			f.t.Errorf("alone, it ran %d jobs in ten seconds on 16 workers", f.ran("flood")-before)
		}
	})
}

func TestBusyScopesTakeTurnsForOneWorker(t *testing.T) {
	inBubble(t, func(f *fleet) {
		front := f.start(true, operation{Async: true}, nil, noWorkers)
		for _, tenant := range []string{"a", "b", "c"} {
			f.send(front, tenant, 20, idempotent.ErrInProgress)
			time.Sleep(time.Second)
		}
		f.start(true, operation{Async: true}, taking(3*time.Second), idempotent.WithWorkers(1))
		time.Sleep(29 * time.Second)
		synctest.Wait()
		if got := strings.Join(f.runs, ""); got != "aabcabcabc" {
			f.t.Errorf("they ran in the order %s", got)
		}
	})
}

func TestSparePlacesAreLimited(t *testing.T) {
	inBubble(t, func(f *fleet) {
		front := f.start(true, operation{Async: true}, nil, noWorkers, idempotent.WithMaxBacklog(10))
		for i := range 20 {
			f.send(front, fmt.Sprint(i), 1, idempotent.ErrInProgress)
		}
		f.send(front, "late", 1, idempotent.ErrUnavailable)
	})
}

func TestRetryNamesTheSealingKeyThatItNeeds(t *testing.T) {
	inBubble(t, func(f *fleet) {
		old, next := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)
		op := operation{Async: true, Secrets: []string{"Amount"}}
		f.send(f.start(false, op, nil, noWorkers, idempotent.WithSealing(old, next)), "a", 1, idempotent.ErrInProgress)
		both := f.start(false, op, taking(0), idempotent.WithSealing(next, old))
		time.Sleep(time.Minute)
		f.send(both, "a", 1, nil)
		last := f.start(false, op, nil, noWorkers, idempotent.WithSealing(next))
		if _, err := last.Call(f.t.Context(), "0", job{Tenant: "a"}); !strings.Contains(fmt.Sprint(err), "WithSealing") {
			f.t.Errorf("got %v", err)
		}
	})
}

func TestMisspeltSettlementIsNotReplayed(t *testing.T) {
	inBubble(t, func(f *fleet) {
		in := instance{Wrapper: gen.NewWrapper(f.store, idempotent.WithLogger(slog.New(slog.DiscardHandler)))}
		in.Method = gen.Leased(in.Wrapper, operation{}, func(_ context.Context, j job) (job, error) { return j, errLost })
		f.send(in, "a", 1, errLost)
		for i, member := range []string{"amout", "amount"} {
			s := idempotent.Settlement[map[string]int]{State: idempotent.StateCompleted, Value: map[string]int{member: 5}, Reason: "found", Correct: i > 0}
			if err := idempotent.Settle(f.t.Context(), f.store, idempotent.ID{Scope: "*", Key: "0"}, s); err != nil {
				f.t.Fatal(err)
			}
			r, w := httptest.NewRequestWithContext(f.t.Context(), http.MethodPost, "/", strings.NewReader(`{"tenant":"a"}`)), httptest.NewRecorder()
			r.Header.Set("Idempotency-Key", "0")
			if in.Handler().ServeHTTP(w, r); w.Code != []int{503, 200}[i] {
				f.t.Errorf("%s: %d %s", member, w.Code, w.Body)
			}
		}
	})
}

func TestTxStepSaysHowToRunInAUnitTest(t *testing.T) {
	step := func(ctx context.Context, _ job) error {
		_, err := idempotent.TxStep(ctx, "record", func(context.Context, struct{}) (int, error) { return 1, nil })
		return err
	}
	if err := step(t.Context(), job{}); !strings.Contains(fmt.Sprint(err), "memstore.WithTx[struct {}]") {
		t.Errorf("got %v", err)
	}
	inBubble(t, func(f *fleet) { f.send(f.start(false, operation{}, step), "a", 1, nil) })
}
