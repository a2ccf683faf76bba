package storetest

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

type request struct{ Amount int }

type result struct{ Run int64 }

type (
	operation = gen.Operation[request, result]
	method    = gen.Method[request, result]
)

// An env is one test's view of the store. Its calls all use one key.
type env struct {
	*testing.T
	store idempotent.Store
	id    idempotent.ID
	name  string // of its operation
	runs  atomic.Int64
}

func newEnv(t *testing.T, store idempotent.Store) *env {
	return &env{T: t, store: store, name: rand.Text(), id: idempotent.ID{Scope: rand.Text(), Key: "key"}}
}

// wrapper stands for one process.
func (e *env) wrapper(store idempotent.Store, opts []idempotent.Option) *gen.Wrapper {
	w := gen.NewWrapper(store, append(opts, idempotent.WithLogger(slog.New(slog.DiscardHandler)))...)
	e.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		e.must(w.Shutdown(ctx))
	})
	return w
}

func (e *env) scoped(op operation) operation {
	op.Name = e.name
	scope := e.id.Scope
	op.Scopes = []gen.Scope{{Name: "tenant", Value: func(context.Context) (string, error) { return scope, nil }}}
	return op
}

// leased wraps body, which may be nil, in a method that counts its runs.
func (e *env) leased(store idempotent.Store, op operation, body func(context.Context) error, opts ...idempotent.Option) *method {
	w := e.wrapper(store, opts)
	m := gen.Leased(w, e.scoped(op), func(ctx context.Context, _ request) (result, error) {
		r := result{e.runs.Add(1)}
		if body == nil {
			return r, nil
		}
		return r, body(ctx)
	})
	e.must(w.Start())
	return m
}

type answer struct {
	idempotent.Result[result]
	err error
}

func (e *env) call(m *method) answer { return e.send(m, 1) }

func (e *env) send(m *method, amount int) answer {
	res, err := m.Call(context.Background(), e.id.Key, request{amount})
	return answer{res, err}
}

// start makes a call in the background, and returns the function that awaits it.
func (e *env) start(m *method) func() answer {
	done := make(chan answer, 1)
	go func() { done <- e.call(m) }()
	return func() answer { return <-done }
}

// storm makes n calls at once, spread over methods.
func (e *env) storm(n int, methods ...*method) []answer {
	answers := make([]answer, n)
	var wg sync.WaitGroup
	for i := range answers {
		wg.Go(func() { answers[i] = e.call(methods[i%len(methods)]) })
	}
	wg.Wait()
	return answers
}

func (e *env) must(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

func (e *env) wantFresh(a answer, run int64) {
	e.Helper()
	if a.err != nil || a.Replayed || a.Value.Run != run {
		e.Fatalf("got %+v, %v; want the first answer of run %d", a.Result, a.err, run)
	}
}

func (e *env) wantReplay(a answer, run int64) {
	e.Helper()
	if a.err != nil || !a.Replayed || a.Value.Run != run {
		e.Fatalf("got %+v, %v; want a replay of run %d", a.Result, a.err, run)
	}
}

func (e *env) wantError(a answer, want error) {
	e.Helper()
	if !errors.Is(a.err, want) {
		e.Fatalf("got %+v, %v; want error %v", a.Result, a.err, want)
	}
}

func (e *env) wantRuns(want int64) {
	e.Helper()
	if got := e.runs.Load(); got != want {
		e.Fatalf("the method ran %d times, want %d", got, want)
	}
}

// wantOneAnswer checks that exactly one caller ran the method, and that every
// other got its result or was told to wait.
func (e *env) wantOneAnswer(answers []answer) {
	e.Helper()
	fresh, runs := 0, map[int64]bool{}
	for _, a := range answers {
		if a.err != nil {
			e.wantError(a, idempotent.ErrInProgress)
			continue
		}
		runs[a.Value.Run] = true
		if !a.Replayed {
			fresh++
		}
	}
	if fresh != 1 || len(runs) != 1 {
		e.Fatalf("%d first answers, from runs %v; want one", fresh, runs)
	}
}

func (e *env) view() idempotent.View {
	e.Helper()
	v, err := e.store.Get(context.Background(), e.id)
	e.must(err)
	return v
}

func (e *env) wantState(want idempotent.State) {
	e.Helper()
	if got := e.view().State(); got != want {
		e.Fatalf("the key is %s, want %s", got, want)
	}
}

func (e *env) eventually(what string, done func() bool) {
	e.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			e.Fatalf("gave up waiting for %s", what)
		}
	}
}

// expire ends the record's lease or retention, so that no test waits for one.
func (e *env) expire() {
	e.Helper()
	r := *e.view().Record
	if r.State == idempotent.StateProcessing {
		_, err := e.store.Renew(context.Background(), e.id, r.Owner, -time.Second)
		e.must(err)
		return
	}
	e.swap(idempotent.Write{ID: e.id, Expect: r.Revision, Record: r, TTL: -time.Second})
}

func (e *env) swap(w idempotent.Write) (idempotent.View, bool) {
	e.Helper()
	v, ok, err := e.store.Swap(context.Background(), w)
	e.must(err)
	return v, ok
}

// A gate stops a method half-way.
type gate struct {
	reached chan struct{}
	opened  chan struct{}
	reach   func()
	open    func()
}

// gate returns one that opens by itself when the test ends.
func (e *env) gate() *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach = sync.OnceFunc(func() { close(g.reached) })
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(e.Context(), g.open)
	return g
}

// pass blocks until the gate is open, whatever becomes of the method's context.
func (g *gate) pass(context.Context) error {
	g.reach()
	<-g.opened
	return nil
}

// failFirst returns a method body that fails with err once.
func failFirst(err error) func(context.Context) error {
	var failed atomic.Bool
	return func(context.Context) error {
		if failed.Swap(true) {
			return nil
		}
		return err
	}
}

var (
	errBroken   = errors.New("broken")
	errDeclined = &idempotent.Problem{Status: 402, Code: "declined"}
)
