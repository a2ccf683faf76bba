package engine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

func TestQueueIsFairBoundedInTimeAndLeftAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, idempotent.WithMaxRunning(1))
		var ran []int64
		m := leased(r, orderOp{}, func(_ context.Context, o order) (order, error) {
			ran = append(ran, o.Amount)
			time.Sleep(4 * time.Second)
			return o, nil
		})
		start, ends := time.Now(), make([]string, 5)
		var wg sync.WaitGroup
		for i, patience := range []time.Duration{time.Hour, time.Second, time.Hour, time.Hour, time.Hour} {
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				_, err := m.Call(ctx, fmt.Sprint(i), order{Amount: int64(i)})
				ends[i] = fmt.Sprint(time.Since(start), " ", errors.Is(err, idempotent.ErrUnavailable))
			})
			synctest.Wait()
		}
		wg.Wait()
		if want := []string{"4s false", "1s true", "8s false", "12s false", "10s true"}; !slices.Equal(ends, want) || !slices.Equal(ran, []int64{0, 2, 3}) {
			t.Errorf("ran %v, and ended %q", ran, ends)
		}
		if res, err := m.Call(t.Context(), "4", order{Amount: 99}); err != nil || res.Replayed {
			t.Errorf("a refused key was used up: %+v, %v", res, err)
		}
	})
}

func TestFullQueueRefusesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, idempotent.WithMaxRunning(1))
		m := leased(r, orderOp{}, func(_ context.Context, o order) (order, error) { time.Sleep(20 * time.Second); return o, nil })
		var refused atomic.Int64
		var wg sync.WaitGroup
		for i := range 10_006 {
			wg.Go(func() {
				if _, err := m.Call(t.Context(), fmt.Sprint(i), order{}); err != nil {
					refused.Add(1)
				}
			})
		}
		if synctest.Wait(); refused.Load() != 5 {
			t.Errorf("%d were refused at once", refused.Load())
		}
		wg.Wait()
	})
}

func TestHungMethodGivesItsPlaceBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, idempotent.WithMaxRunning(1))
		m := leased(r, orderOp{Timeout: time.Second}, func(_ context.Context, o order) (order, error) {
			time.Sleep(time.Duration(o.Amount) * time.Hour)
			return o, nil
		})
		go func() { _, _ = m.Call(t.Context(), "hung", order{Amount: 1}) }()
		synctest.Wait()
		if _, err := m.Call(t.Context(), "next", order{}); err != nil {
			t.Error(err)
		}
	})
}

// A narrowStore has room for one transaction.
type narrowStore struct{ *memstore.TxStore[struct{}] }

func (s narrowStore) Capacity(context.Context, string) storage.Capacity {
	return storage.Capacity{Pool: s.TxStore, Claims: 1}
}

func TestNestedCallsDoNotWaitBehindTheirParent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := narrowStore{memstore.WithTx(struct{}{})}
		w := gen.NewWrapper(store, idempotent.WithMaxRunning(1))
		var m *gen.Method[order, order]
		m = gen.Transactional(w, store, orderOp{}, func(ctx context.Context, _ struct{}, o order) (order, error) {
			if o.Amount == 0 {
				return o, nil
			}
			res, err := m.Call(ctx, fmt.Sprint(o.Amount), order{Amount: o.Amount - 1})
			return res.Value, err
		})
		start := time.Now()
		if _, err := m.Call(t.Context(), "k", order{Amount: 3}); err != nil || time.Since(start) != 0 {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}

// An outageStore counts the writes that fail while it is down.
type outageStore struct {
	idempotent.Store
	down     atomic.Pointer[error]
	failures atomic.Int64
}

func (s *outageStore) Swap(ctx context.Context, w idempotent.Write) (idempotent.View, bool, error) {
	if err := s.down.Load(); err != nil {
		s.failures.Add(1)
		return idempotent.View{}, false, *err
	}
	return s.Store.Swap(ctx, w)
}

// strand finishes n calls after the store has gone down with err.
func strand(t *testing.T, n int, err error) (*outageStore, *gen.Wrapper, *gen.Method[order, order]) {
	store := &outageStore{Store: memstore.New()}
	w := gen.NewWrapper(store, quiet)
	m := gen.Leased(w, orderOp{}, func(_ context.Context, o order) (order, error) { time.Sleep(time.Second); return o, nil })
	time.AfterFunc(time.Second/2, func() { store.down.Store(&err) })
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { _, _ = m.Call(t.Context(), fmt.Sprint(i), order{}) })
	}
	wg.Wait()
	return store, w, m
}

func TestResultsOutlastALongOutageAndAFloodOfRefusals(t *testing.T) {
	for _, fault := range []error{errors.New("in doubt"), storage.ErrNotSent} {
		synctest.Test(t, func(t *testing.T) {
			store, w, m := strand(t, 50, fault)
			var wg sync.WaitGroup
			for i := range 5000 {
				wg.Go(func() { _, _ = m.Call(t.Context(), fmt.Sprint("refused", i), order{}) })
			}
			wg.Wait()
			before := store.failures.Load()
			if time.Sleep(10 * time.Minute); store.failures.Load()-before > 4000 {
				t.Errorf("%d failed writes in ten idle minutes", store.failures.Load()-before)
			}
			store.down.Store(nil)
			if err := w.Shutdown(t.Context()); err != nil {
				t.Error(err)
			}
			for i := range 50 {
				if s, _ := m.Lookup(t.Context(), fmt.Sprint(i)); s.State != idempotent.StateCompleted {
					t.Fatalf("key %d is %s", i, s.State)
				}
			}
		})
	}
}

func TestShutdownCountsWhatItCouldNotSave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, w, _ := strand(t, 200, storage.ErrNotSent)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := w.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "200 outcomes") {
			t.Error(err)
		}
		time.Sleep(time.Second)
	})
}
