package engine_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/memstore"
)

// In a synctest bubble, the race detector runs all timers on one shadow stack, and
// can crash when two threads fire them at once. It finds races on one thread just
// as well, and the store suites run this package on many.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	m.Run()
}

type order struct {
	Amount int64  `json:"amount"`
	Note   string `json:"note,omitempty"`
}

type tenantKey struct{}

func asTenant(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, tenantKey{}, name)
}

var byTenant = []gen.Scope{{Name: "tenant", Value: func(ctx context.Context) (string, error) {
	name, ok := ctx.Value(tenantKey{}).(string)
	if !ok {
		return "", errors.New("not signed in")
	}
	return name, nil
}}}

// A rig is a wrapper on a store in memory, with a count of runs.
type rig struct {
	*gen.Wrapper
	t       *testing.T
	store   *memstore.TxStore[struct{}]
	runs    atomic.Int64
	methods int
}

func newRig(t *testing.T, opts ...idempotent.Option) *rig {
	t.Helper()
	r := &rig{t: t, store: memstore.WithTx(struct{}{})}
	r.Wrapper = gen.NewWrapper(r.store, append(opts, quiet)...)
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Shutdown(context.Background()) })
	return r
}

func (r *rig) wantRuns(want int64) {
	r.t.Helper()
	if got := r.runs.Load(); got != want {
		r.t.Fatalf("the method ran %d times, want %d", got, want)
	}
}

// name gives each method that has none a name of its own.
func (r *rig) name(given string) string {
	r.methods++
	return cmp.Or(given, strconv.Itoa(r.methods))
}

func leased[R, T any](r *rig, op gen.Operation[R, T], fn func(context.Context, R) (T, error)) *gen.Method[R, T] {
	op.Name = r.name(op.Name)
	return gen.Leased(r.Wrapper, op, func(ctx context.Context, req R) (T, error) {
		r.runs.Add(1)
		return fn(ctx, req)
	})
}

func transactional[R, T any](r *rig, op gen.Operation[R, T], fn func(context.Context, R) (T, error)) *gen.Method[R, T] {
	op.Name = r.name(op.Name)
	return gen.Transactional(r.Wrapper, r.store, op, func(ctx context.Context, _ struct{}, req R) (T, error) {
		r.runs.Add(1)
		return fn(ctx, req)
	})
}

type orderOp = gen.Operation[order, order]

func echo[R any](_ context.Context, req R) (R, error) { return req, nil }

func failing(err error) func(context.Context, order) (order, error) {
	return func(context.Context, order) (order, error) { return order{}, err }
}

var quiet = idempotent.WithLogger(slog.New(slog.DiscardHandler))

// engineOf asks a method of w which engine runs it. The call has no key, so it does not
// reach the store.
func engineOf(w *gen.Wrapper) (e *engine.Engine) {
	probe := gen.Leased(w, orderOp{Name: "probe", NoKeyRun: true}, func(ctx context.Context, o order) (order, error) {
		e = engine.From(ctx).Engine()
		return o, nil
	})
	if _, err := probe.Call(context.Background(), "", order{}); err != nil {
		panic(err)
	}
	return e
}
