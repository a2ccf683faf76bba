package idempotent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
)

// A Router is what a generated RegisterRoutes needs, such as an [http.ServeMux].
type Router interface {
	Handle(pattern string, h http.Handler)
}

// A Wrapper is what the methods of one generated service share. Generated code
// makes one with [NewWrapper], adds methods with [Leased] and [Transactional],
// and calls [Wrapper.Start].
type Wrapper struct {
	config
	faults []error

	closing context.Context // done once Shutdown is called
	close   context.CancelFunc
	mu      sync.RWMutex // orders enter against Shutdown
	running sync.WaitGroup
	sweeper *time.Timer

	deadline atomic.Pointer[sharedDeadline]
	flights  flights
	polls    polls
	calls    queue
	saver    saver
}

// NewWrapper returns a wrapper with no methods.
func NewWrapper(store Store, opts ...Option) *Wrapper {
	w := &Wrapper{config: defaults(store)}
	w.saver.life, w.saver.stop = context.WithCancel(context.Background())
	w.closing, w.close = context.WithCancel(context.Background())
	if v := reflect.ValueOf(store); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		w.faults = append(w.faults, errors.New("the store is nil"))
	}
	for _, opt := range opts {
		w.faults = append(w.faults, opt(&w.config))
	}
	return w
}

// Start returns all that is wrong with the options and methods, or else starts
// the sweeper.
func (w *Wrapper) Start() error {
	if err := errors.Join(w.faults...); err != nil {
		return fmt.Errorf("idempotent: %w", err)
	}
	w.scheduleSweep()
	return nil
}

// Shutdown refuses new calls with [ErrUnavailable], stops the sweeper, and waits
// until running methods have stored their outcomes or ctx is done. While the store
// is down it keeps trying, and its error counts what was not stored. Close the
// store after it.
func (w *Wrapper) Shutdown(ctx context.Context) error {
	w.mu.Lock()
	w.close()
	if w.sweeper != nil {
		w.sweeper.Stop()
	}
	w.mu.Unlock()

	idle := make(chan struct{})
	go func() {
		w.running.Wait()
		close(idle)
	}()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("idempotent: %w: %w", w.saver.abandon(), ctx.Err())
	}
}

// enter registers work for Shutdown to wait for; running.Done must follow. Work
// nested in one of the wrapper's running methods is part of that method.
func (w *Wrapper) enter(ctx context.Context) bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.closing.Err() != nil && !withinCall(ctx, func(c *call) bool { return c.op.Wrapper == w }) {
		return false
	}
	w.running.Add(1)
	return true
}

func (w *Wrapper) get(ctx context.Context, id ID) (View, error) {
	return w.store.Get(w.storeContext(ctx), id)
}
