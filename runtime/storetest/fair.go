package storetest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/storage"
)

func (e *env) fairStore() storage.FairStore {
	store, ok := e.store.(storage.FairStore)
	if split, is := e.store.(storage.SplitStore); is && split.IsSplit() {
		part, err := split.DatabaseOf(e.Context(), e.id.Scope)
		e.must(err)
		store, ok = part.(storage.FairStore)
	}
	if !ok {
		e.Skip("it is no FairStore")
	}
	return store
}

func waitingListsWhatIsNotHeld(e *env) {
	store, want := e.fairStore(), map[storage.ID]string{}
	for _, state := range []storage.State{storage.StateProcessing, storage.StateQueued, storage.StateUnknown} {
		want[e.put(e.name, state, -time.Minute)] = fmt.Sprint(state == storage.StateQueued, true)
		want[e.put(e.name, state, time.Hour)] = fmt.Sprint(state == storage.StateQueued, false)
		e.put(e.name+"other", state, -time.Minute)
	}
	e.put(e.name, storage.StateQueued, storage.Forever)
	e.put(e.name, storage.StateUnknown, storage.Forever)
	e.put(e.name, storage.StateCompleted, time.Hour)
	waiting, err := store.Waiting(e.Context(), []string{e.name}, 100)
	e.must(err)
	for _, w := range waiting {
		if want[w.ID] != fmt.Sprint(w.Queued, w.DueIn <= 0) {
			e.Errorf("%+v is listed", w)
		}
	}
	resumer, _ := e.store.(storage.ResumeStore)
	if n, err := resumer.Queued(e.Context(), []string{e.name}, 100); n != 2 || err != nil || len(waiting) != len(want) {
		e.Errorf("%d are queued, %v, and %d listed; want 2 and %d", n, err, len(waiting), len(want))
	}
}

func scopesTakeTurns(e *env) {
	e.fairStore()
	type job struct{ Tenant string }
	const flood = 20
	var mu sync.Mutex
	var order []string
	start := func(opts ...idempotent.Option) *gen.Method[job, job] {
		w := e.wrapper(e.store, append(opts, idempotent.WithMaxBacklog(flood)))
		op := gen.Operation[job, job]{Name: e.name, Background: background.New, Async: true, Scopes: []gen.Scope{{Name: "tenant", Field: "Tenant"}}}
		m := gen.Leased(w, op, func(_ context.Context, j job) (job, error) {
			mu.Lock()
			defer mu.Unlock()
			order = append(order, j.Tenant)
			return j, nil
		})
		e.must(w.Start())
		return m
	}
	front, quiet := start(noWorkers), e.id.Scope+"quiet"
	send := func(tenant string, key int, want error) {
		_, err := front.Call(e.Context(), fmt.Sprint("a|", key), job{tenant})
		e.wantError(answer{err: err}, want)
	}
	for key := range flood {
		send(e.id.Scope, key, idempotent.ErrInProgress)
	}
	send(e.id.Scope, flood, idempotent.ErrUnavailable)
	send(quiet, 0, idempotent.ErrInProgress)
	start(idempotent.WithWorkers(1))
	e.eventually("every job to run", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(order) == flood+1
	})
	if at := slices.Index(order, quiet); at > 2 {
		e.Errorf("the quiet scope waited for %d jobs", at)
	}
}

func attemptThatAStopRollsBackDoesNotCount[TX any](e *txEnv[TX]) {
	op, once := operation{Background: background.New, Async: true}, idempotent.WithMaxResumes(1)
	w, g := e.wrapper(e.store, worker(once)), e.gate()
	m := gen.Transactional(w, e.db.Store, e.scoped(op), func(ctx context.Context, tx TX, _ request) (result, error) {
		err := e.db.Write(ctx, tx, e.id.Scope)
		g.reach()
		<-ctx.Done()
		return result{}, err
	})
	e.must(w.Start())
	e.wantError(e.call(m), idempotent.ErrInProgress)
	<-g.reached
	over, cancel := context.WithCancel(e.Context())
	cancel()
	if w.Shutdown(over) == nil {
		e.Fatal("Shutdown did not report the running attempt")
	}
	e.onStore(e.db.Store, op, func(context.Context, TX) error { return nil }, worker(once)...)
	e.awaitCompleted()
	e.wantRows(1)
}
