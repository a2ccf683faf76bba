package gen_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

// crash leaves key k claimed, with a lease that will lapse.
func crash(t *testing.T, store idempotent.Store, op orderOp, opts ...idempotent.Option) {
	m := instance(t, store, op, func(context.Context, order) (order, error) { runtime.Goexit(); return order{}, nil }, append(opts, idempotent.WithWorkers(0))...)
	go func() { _, _ = m.Call(t.Context(), "k", order{}) }()
	synctest.Wait()
}

func TestRecordThatCannotBeRestoredBacksOffAndLetsItsClientRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, op, tries := memstore.New(), orderOp{Background: background.New, Resume: true}, new(atomic.Int64)
		crash(t, store, op)
		time.Sleep(time.Minute)
		m := instance(t, store, op, echo, idempotent.WithResumeContext(func(context.Context, idempotent.Access) (context.Context, error) {
			tries.Add(1)
			return nil, errors.New("no such session")
		}))
		time.Sleep(time.Hour + 7*time.Second)
		if tries.Load() > 25 {
			t.Errorf("%d tries in an hour", tries.Load())
		}
		if _, err := m.Call(t.Context(), "k", order{}); err != nil {
			t.Errorf("the retry, an hour after the crash: %v", err)
		}
	})
}

func TestRecordThatNoKeyOpensIsHeldAfterItsTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, op := memstore.New(), orderOp{Background: background.New, Resume: true, TTL: time.Hour}
		crash(t, store, op, idempotent.WithSealing(newKey))
		instance(t, store, op, echo)
		time.Sleep(3*time.Hour + 7*time.Second)
		wantState(t, store, global("k"), idempotent.StateUnknown)
	})
}

func TestAsyncTransactionResumesWithinTheLeasePlusTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, w := memstore.WithTx(0), (*gen.Wrapper)(nil)
		w = gen.NewWrapper(store, quiet)
		starts := make(chan time.Time, 2)
		m := gen.Transactional(w, store, orderOp{Background: background.New, Async: true}, func(_ context.Context, _ int, o order) (order, error) {
			if starts <- time.Now(); len(starts) == 1 {
				runtime.Goexit()
			}
			return o, nil
		})
		_ = w.Start()
		defer func() { _ = w.Shutdown(t.Context()) }()
		_, _ = m.Call(t.Context(), "k", order{})
		time.Sleep(time.Hour)
		if first, second := <-starts, <-starts; second.Sub(first) > 17*time.Second {
			t.Errorf("resumed after %v", second.Sub(first))
		}
	})
}

func TestAsyncTransactionMayOutlastTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, runs := memstore.WithTx(0), 0
		var m *gen.Method[order, order]
		for range 2 {
			w := gen.NewWrapper(store, quiet)
			m = gen.Transactional(w, store, orderOp{Background: background.New, Async: true, Timeout: time.Hour}, func(_ context.Context, _ int, o order) (order, error) {
				runs++
				time.Sleep(5 * time.Minute)
				return o, nil
			})
			_ = w.Start()
			defer func() { _ = w.Shutdown(t.Context()) }()
		}
		_, _ = m.Call(t.Context(), "k", order{})
		time.Sleep(6 * time.Minute)
		if wantState(t, store, global("k"), idempotent.StateCompleted); runs != 1 {
			t.Errorf("%d runs", runs)
		}
	})
}
