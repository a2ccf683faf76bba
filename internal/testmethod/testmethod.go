// Package testmethod wraps functions as generated code would, for the stores' own tests.
package testmethod

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// An Op describes a method with no request and a text result.
type Op = gen.Operation[gen.NoRequest, string]

// A Method is a wrapped function in the global scope, with a wrapper of its own.
type Method struct {
	*gen.Method[gen.NoRequest, string]
	Start    func() error // only work in the background needs it
	Shutdown func(context.Context) error
	tb       testing.TB
}

// Leased wraps fn as a leased method.
func Leased(tb testing.TB, store idempotent.Store, op Op, fn func(context.Context) (string, error), opts ...idempotent.Option) Method {
	w := wrapper(tb, store, opts)
	return Method{gen.Leased(w, op, func(ctx context.Context, _ gen.NoRequest) (string, error) {
		return fn(ctx)
	}), w.Start, w.Shutdown, tb}
}

// Transactional wraps fn as a transactional method.
func Transactional[TX any](tb testing.TB, store idempotent.TxStore[TX], op Op, fn func(context.Context, TX) (string, error), opts ...idempotent.Option) Method {
	w := wrapper(tb, store, opts)
	return Method{gen.Transactional(w, store, op, func(ctx context.Context, tx TX, _ gen.NoRequest) (string, error) {
		return fn(ctx, tx)
	}), w.Start, w.Shutdown, tb}
}

func wrapper(tb testing.TB, store idempotent.Store, opts []idempotent.Option) *gen.Wrapper {
	w := gen.NewWrapper(store, append(opts, idempotent.WithLogger(slog.New(slog.DiscardHandler)))...)
	tb.Cleanup(func() {
		// A test may leave its store down for good.
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if err := w.Shutdown(ctx); err != nil {
			tb.Log(err)
		}
	})
	return w
}

// Try calls the method, and returns its result or the code of its error, followed
// by " again" for a replay.
func (m Method) Try(ctx context.Context, key string) (string, error) {
	res, err := m.Call(ctx, key, gen.NoRequest{})
	answer := res.Value
	if p, ok := errors.AsType[*idempotent.Problem](err); ok {
		answer = p.Code
	}
	if res.Replayed {
		answer += " again"
	}
	return answer, err
}

// Want reports an error unless [Method.Try] gives want. It may be called from any goroutine.
func (m Method) Want(key, want string) {
	m.tb.Helper()
	if got, err := m.Try(context.Background(), key); got != want {
		m.tb.Errorf("key %q: got %q (%v), want %q", key, got, err, want)
	}
}
