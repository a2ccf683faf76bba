package gen_test

import (
	"context"
	"errors"
	"fmt"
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

// A smallPool has a few connections, and takes a while to read.
type smallPool struct {
	*memstore.TxStore[int]
	claims  int
	reads   atomic.Int64
	crowded atomic.Bool
}

func (s *smallPool) Capacity(context.Context, string) storage.Capacity {
	return storage.Capacity{Pool: s, Claims: s.claims}
}

func (s *smallPool) Get(ctx context.Context, id storage.ID) (storage.View, error) {
	if s.reads.Add(1) > 2 {
		s.crowded.Store(true)
	}
	defer s.reads.Add(-1)
	time.Sleep(time.Millisecond)
	return s.TxStore.Get(ctx, id)
}

func TestResumedTxStepsLeaveConnectionsForCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, op := &smallPool{TxStore: memstore.WithTx(0), claims: 9}, orderOp{Background: background.New, Resume: true}
		front := instance(t, store, op, failing(errors.New("crash")), idempotent.WithWorkers(0))
		for i := range 40 {
			_, _ = front.Call(t.Context(), fmt.Sprint(i), order{Amount: 20_000})
		}
		m := instance(t, store, op, func(ctx context.Context, o order) (order, error) {
			return idempotent.TxStep(ctx, "write", func(context.Context, int) (order, error) {
				time.Sleep(time.Duration(o.Amount) * time.Millisecond)
				return o, nil
			})
		})
		time.Sleep(3050 * time.Millisecond)
		start := time.Now()
		if _, err := m.Call(t.Context(), "live", order{}); err != nil || time.Since(start) > time.Second {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}

func TestAsyncTransactionIsNotStarvedByCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, runs := &smallPool{TxStore: memstore.WithTx(0), claims: 3}, 0
		w := gen.NewWrapper(store, quiet)
		live := gen.Transactional(w, store, orderOp{Name: "live", NoKeyRun: true}, func(_ context.Context, _ int, o order) (order, error) {
			time.Sleep(2 * time.Second)
			return o, nil
		})
		async := gen.Transactional(w, store, orderOp{Name: "async", Background: background.New, Async: true}, func(_ context.Context, _ int, o order) (order, error) {
			runs++
			return o, nil
		})
		_ = w.Start()
		defer func() { _ = w.Shutdown(t.Context()) }()
		var callers sync.WaitGroup
		end := time.Now().Add(5 * time.Hour)
		for range 5 {
			callers.Go(func() {
				for time.Now().Before(end) {
					_, _ = live.Call(t.Context(), "", order{})
				}
			})
		}
		time.Sleep(time.Second)
		if _, err := async.Call(t.Context(), "k", order{}); !errors.Is(err, idempotent.ErrInProgress) {
			t.Error(err)
		}
		callers.Wait()
		time.Sleep(time.Hour)
		if view, _ := store.Get(t.Context(), global("k")); view.State() != idempotent.StateCompleted {
			t.Errorf("after %d runs, the key is %s", runs, view.State())
		}
	})
}

func TestWaitingCallersTakeFewConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &smallPool{TxStore: memstore.WithTx(0), claims: 9}
		m := instance(t, store, orderOp{Background: background.New, Async: true, Wait: 2 * time.Second}, echo, idempotent.WithWorkers(0))
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() { _, _ = m.Call(t.Context(), fmt.Sprint(i), order{}) })
		}
		if callers.Wait(); store.crowded.Load() {
			t.Error("more than two reads at once")
		}
		time.Sleep(time.Minute)
	})
}

func TestHookThatHangsGivesUpItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, release := newRig(t, idempotent.WithMaxRunning(1)), make(chan struct{})
		defer close(release)
		m := transactional(r, orderOp{}, func(ctx context.Context, o order) (order, error) {
			if o.Amount == 1 {
				idempotent.AfterCommit(ctx, func(context.Context) { <-release })
			}
			return o, nil
		})
		go func() { _, _ = m.Call(t.Context(), "hangs", order{Amount: 1}) }()
		time.Sleep(time.Hour)
		if _, err := m.Call(t.Context(), "k", order{}); err != nil {
			t.Error(err)
		}
	})
}
