package guarantees_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/storage"
)

// atOnce starts n calls with the keys prefix0, prefix1 and so on. The function
// that it returns waits for them, and returns the errors of those that failed.
func atOnce(n int, prefix string, call func(key string) error) (wait func() []error) {
	var (
		calls  sync.WaitGroup
		mu     sync.Mutex
		failed []error
	)
	for i := range n {
		calls.Go(func() {
			if err := call(prefix + strconv.Itoa(i)); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failed = append(failed, err)
			}
		})
	}
	return func() []error {
		calls.Wait()
		return failed
	}
}

func wantNone(t *testing.T, what string, failed []error) {
	t.Helper()
	if len(failed) > 0 {
		t.Fatalf("%d %s failed, the first with: %v", len(failed), what, failed[0])
	}
}

// interrupt takes the store down under n running methods. finish lets them
// return, and checks that their callers are told of success.
func (d *deployment) interrupt(store idempotent.Store, n int) (p payer, finish func()) {
	var running atomic.Int64
	held, release := context.WithCancel(d.t.Context())
	p = d.leased(store, func(context.Context) error {
		running.Add(1)
		<-held.Done()
		return nil
	})
	wait := atOnce(n, "running", func(key string) error {
		err := p.pay(d.t.Context(), key)
		for errors.Is(err, idempotent.ErrUnavailable) && held.Err() == nil { // a busy machine can time a claim out
			err = p.pay(d.t.Context(), key)
		}
		return err
	})
	testserver.Eventually(d.t, "the methods to start", func() bool { return running.Load() == int64(n) })
	d.down()
	return p, func() {
		release()
		wantNone(d.t, "calls that had their effect", wait())
	}
}

// wantReplays sends the keys of interrupt to a new wrapper.
func (d *deployment) wantReplays(n int) {
	d.t.Helper()
	d.wantCompleted(n)
	p := d.leased(d.store, nothing)
	wantNone(d.t, "retries", atOnce(n, "running", func(key string) error { return p.pay(d.t.Context(), key) })())
	if got := d.paid(); got != n {
		d.t.Errorf("%d keys had an effect, want %d", got, n)
	}
}

// A countingStore counts the writes that are tried.
type countingStore struct {
	idempotent.Store
	writes atomic.Int64
}

func (s *countingStore) Swap(ctx context.Context, w idempotent.Write) (idempotent.View, bool, error) {
	s.writes.Add(1)
	return s.Store.Swap(ctx, w)
}

func (s *countingStore) Capacity(ctx context.Context, scope string) (c storage.Capacity) {
	if limited, ok := s.Store.(storage.LimitedStore); ok {
		c = limited.Capacity(ctx, scope)
	}
	return c
}

func TestResultsOutliveAnOutageThatRefusesThousands(t *testing.T) {
	const running, refused = 50, 5000
	onEach(t, allDrivers, func(t *testing.T, d *deployment) {
		store := &countingStore{Store: d.store}
		p, finish := d.interrupt(store, running)
		failed := atOnce(refused, "refused", func(key string) error {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			return p.pay(ctx, key)
		})()
		if len(failed) != refused {
			t.Errorf("only %d calls were refused", len(failed))
		}
		finish()

		// A slow machine makes fewer writes, so it cannot fail this.
		start, before := time.Now(), store.writes.Load()
		time.Sleep(time.Second)
		if rate := float64(store.writes.Load()-before) / time.Since(start).Seconds(); rate > 50 {
			t.Errorf("with no traffic, the store was tried %.0f times a second", rate)
		}

		d.up()
		check(t, shutDown(p, 2*time.Minute))
		d.wantReplays(running)
	})
}

func TestShutdownSavesResultsOnceTheStoreIsBack(t *testing.T) {
	const running = 200
	onEach(t, allDrivers, func(t *testing.T, d *deployment) {
		p, finish := d.interrupt(d.store, running)
		finish()
		returned := make(chan error, 1)
		go func() { returned <- shutDown(p, 2*time.Minute) }()
		time.Sleep(3 * time.Second)
		if len(returned) > 0 {
			t.Errorf("Shutdown returned while the store was down")
		}
		d.up()
		check(t, <-returned)
		d.wantReplays(running)
	})
}

func TestShutdownCountsTheResultsThatItLoses(t *testing.T) {
	t.Parallel()
	const running = 37
	onEach(t, allDrivers, func(t *testing.T, d *deployment) {
		p, finish := d.interrupt(d.store, running)
		finish()
		err := shutDown(p, 100*time.Millisecond)
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "37 outcomes") || d.paid() != running {
			t.Errorf("after %d effects, Shutdown returned %v", d.paid(), err)
		}
	})
}
