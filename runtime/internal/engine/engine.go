// Package engine runs calls. It takes an ID, a request hash and the [Work] to do,
// and sees to it that the work is done once for that ID: under a lease, or in a
// transaction. It knows neither HTTP nor the user's types. Package machine makes
// its decisions, and package record gives the form in which it stores them.
package engine

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/admission"
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/recent"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

const defaultLease = 15 * time.Second

// A Config is what an engine's operations share. The options of package
// idempotent describe the fields.
type Config struct {
	Store                              storage.Store
	Keys                               record.Keys
	Logger                             *slog.Logger
	TxContext                          func(context.Context, Tx) (context.Context, error)
	MaxRunning, MaxStored, MaxResumes  int
	Lease, StoreTimeout, SweepInterval time.Duration
}

// An Operation is one protected method.
type Operation struct {
	Name               string
	Status             int // of a success, which an unfinished record keeps for Settle
	TTL, Timeout, Wait time.Duration
	Policy             machine.Policy
	Codec              codec.Codec // for its steps

	// Accept is nil unless the operation is async. It takes the place of a caller's attempt.
	Accept func(*Call) Reply

	Transactions TxStore // nil if it is leased
	Isolation    sql.IsolationLevel
	TxInContext  bool

	lease      time.Duration
	warnUnused sync.Once
}

// An Engine runs the calls of one wrapper.
type Engine struct {
	Config
	operations map[string]*Operation

	closing context.Context // done once Shutdown is called
	close   context.CancelFunc
	mu      sync.RWMutex // orders enter against Shutdown
	running sync.WaitGroup
	sweeper *time.Timer

	deadline atomic.Pointer[sharedDeadline]
	calls    admission.Queue
	polls    admission.Queue
	inFlight inFlight
	saver    saver
	recent   *recent.Set // nil unless the store can peek
}

// New returns an engine with no operations.
func New(c Config) *Engine {
	e := &Engine{Config: c, operations: map[string]*Operation{}, inFlight: inFlight{keys: map[storage.ID]keyUse{}}}
	e.closing, e.close = context.WithCancel(context.Background())
	e.saver.life, e.saver.stop = context.WithCancel(context.Background())
	return e
}

// Add must not be called once calls have begun.
func (e *Engine) Add(op *Operation) error {
	op.lease = cmp.Or(e.Lease, defaultLease)
	if _, ok := e.Store.(storage.SingleWriter); ok && e.Lease == 0 {
		op.lease += op.Timeout // any long transaction holds renewals up
	}
	if e.operations[op.Name] != nil {
		return errors.New("two methods have this operation name")
	}
	e.operations[op.Name] = op
	if _, ok := e.Store.(storage.PeekStore); ok && e.recent == nil {
		e.recent = recent.New()
	}
	return nil
}

// Start starts the sweeper.
func (e *Engine) Start() { e.scheduleSweep() }

// Go runs fn as work that Shutdown waits for. It must return soon after [Engine.Closing] ends.
func (e *Engine) Go(fn func()) { e.running.Go(fn) }

// Closing is done once Shutdown is called.
func (e *Engine) Closing() context.Context { return e.closing }

// IsSaving reports whether a write for id is waiting for the store.
func (e *Engine) IsSaving(id storage.ID) bool { return e.saver.holds(id) }

// Shutdown refuses new calls, and waits until running ones have stored their
// outcomes or ctx is done.
func (e *Engine) Shutdown(ctx context.Context) error {
	e.mu.Lock()
	if e.close(); e.sweeper != nil {
		e.sweeper.Stop()
	}
	e.mu.Unlock()

	idle := make(chan struct{})
	go func() {
		e.running.Wait()
		close(idle)
	}()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("idempotent: %w: %w", e.saver.abandon(), ctx.Err())
	}
}

// enter registers work for Shutdown to wait for; running.Done must follow. Work
// nested in one of the engine's running methods is part of that method.
func (e *Engine) enter(parent *Call) bool {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.closing.Err() != nil && !parent.within(func(c *Call) bool { return c.engine == e }) {
		return false
	}
	e.running.Add(1)
	return true
}

// Log reports a fault in a call. It never logs the key itself.
func (e *Engine) Log(ctx context.Context, level slog.Level, message, operation, key string, err error) {
	var attrs []slog.Attr
	if operation != "" {
		attrs = append(attrs, slog.String("operation", operation))
	}
	if key != "" {
		attrs = append(attrs, slog.String("key_digest", record.KeyDigest(key)))
	}
	if err != nil {
		attrs = append(attrs, slog.String("error", err.Error()))
	}
	if p, ok := errors.AsType[*panicError](err); ok {
		attrs = append(attrs, slog.String("stack", p.stack))
	}
	cmp.Or(e.Logger, slog.Default()).LogAttrs(ctx, level, "idempotent: "+message, attrs...)
}
