// Package gen is what generated code and this module's transports call. It changes
// together with the generator, so a service uses package idempotent instead.
package gen

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/config"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/httpx"
)

// SupportsV3 is referenced by generated code, so that code from another release of the
// generator fails to compile instead of misbehaving.
const SupportsV3 = true

// A Router is what a generated RegisterRoutes needs, such as an [http.ServeMux].
type Router interface {
	Handle(pattern string, h http.Handler)
}

// A Config is what a wrapper's options have set.
type Config = config.Config[idempotent.Access, idempotent.Event]

// A Wrapper is what the methods of one generated service share. Generated code
// makes one with [NewWrapper], adds methods with [Leased] and [Transactional],
// and calls [Wrapper.Start].
type Wrapper struct {
	config *Config
	engine *engine.Engine
	memory *httpx.Memory
	runner Runner // nil unless a method runs in the background
	faults error
}

// NewWrapper returns a wrapper with no methods.
func NewWrapper(store idempotent.Store, opts ...idempotent.Option) *Wrapper {
	c, err := config.New(store, opts)
	return &Wrapper{c, engine.New(c.Engine), httpx.NewMemory(c.HTTP.MaxRequest, c.Engine.StoreTimeout), nil, err}
}

func (w *Wrapper) fail(operation string, err error) {
	if err != nil {
		w.faults = errors.Join(w.faults, fmt.Errorf("%s: %w", operation, err))
	}
}

// Start returns all that is wrong with the options and methods, or else starts
// the sweeper and the workers.
func (w *Wrapper) Start() error {
	if w.faults != nil {
		return fmt.Errorf("idempotent: %w", w.faults)
	}
	if w.engine.Start(); w.runner != nil {
		w.runner.Start()
	}
	return nil
}

// Shutdown refuses new calls, stops the sweeper, and waits until running methods
// have stored their outcomes or ctx is done. While the store is down it keeps
// trying, and its error counts what was not stored. Close the store after it.
func (w *Wrapper) Shutdown(ctx context.Context) error {
	err := w.engine.Shutdown(ctx)
	if err != nil && w.runner != nil {
		w.runner.Interrupt()
	}
	return err
}
