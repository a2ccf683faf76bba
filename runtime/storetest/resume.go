package storetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/storage"
)

var resumeTests = []test[*env]{
	{"DueFindsOnlyWhatIsDueAndReservesIt", dueFindsOnlyWhatIsDueAndReservesIt},
	{"RacingWorkersGetOtherRecords", racingWorkersGetOtherRecords},
	{"WaitingListsWhatIsNotHeld", waitingListsWhatIsNotHeld},
	{"ScopesTakeTurns", scopesTakeTurns},
	{"AbandonedCallIsFinishedWithNoRetry", abandonedCallIsFinishedWithNoRetry},
	{"AsyncRunsOnAnotherInstance", func(e *env) {
		asyncRunsOnAnotherInstance(e, func(op operation, opts ...idempotent.Option) *method { return e.leased(e.store, op, nil, opts...) })
	}},
	{"AsyncLeasedCallThatMayHaveRunIsHeld", asyncLeasedCallThatMayHaveRunIsHeld},
}

// backOffTests each wait through the pauses between several attempts.
var backOffTests = []test[*env]{
	{"RequestIsHeldAfterItsLastAttemptUntilReleased", requestIsHeldAfterItsLastAttemptUntilReleased},
	{"BackgroundRefusalBeforeAFinishedStepIsHeld", backgroundRefusalBeforeAFinishedStepIsHeld},
}

func resumeTxTests[TX any]() []test[*txEnv[TX]] {
	return []test[*txEnv[TX]]{
		{"AsyncTransactionCommitsOnce", asyncTransactionCommitsOnce[TX]},
		{"AttemptThatAStopRollsBackDoesNotCount", attemptThatAStopRollsBackDoesNotCount[TX]},
	}
}

// worker returns the options of an instance that soon finds unfinished work.
func worker(more ...idempotent.Option) []idempotent.Option {
	return append(more, idempotent.WithLease(time.Second), idempotent.WithResumeContext(func(ctx context.Context, _ idempotent.Access) (context.Context, error) {
		return ctx, nil
	}))
}

var noWorkers = idempotent.WithWorkers(0)

func (e *env) awaitCompleted() {
	e.Helper()
	e.eventually("the key to be completed", func() bool { return e.view().State() == storage.StateCompleted })
}

func (e *env) awaitHold() {
	e.Helper()
	e.eventually("the record to be held", func() bool { return e.view().Record.Held() })
}

// put stores a record of that operation under a key of its own.
func (e *env) put(operation string, state storage.State, ttl time.Duration) storage.ID {
	e.id.Key = rand.Text()
	w := e.write(state, 0, 1, ttl)
	w.Record.Operation, w.Record.Body, w.Resumable = operation, []byte("request"), true
	e.swap(w)
	return e.id
}

func (e *env) due(limit int) []storage.Due {
	store, _ := e.store.(storage.ResumeStore)
	due, err := store.Due(e.Context(), storage.DueQuery{Operations: []string{"none", e.name}, Limit: limit, Reserve: time.Hour})
	if err != nil {
		e.Error(err)
	}
	return due
}

func dueFindsOnlyWhatIsDueAndReservesIt(e *env) {
	want := map[storage.ID]bool{}
	for _, state := range []storage.State{storage.StateProcessing, storage.StateQueued, storage.StateUnknown} {
		want[e.put(e.name, state, -time.Second)] = true
		e.put(e.name, state, time.Hour)
		e.put(e.name+"other", state, -time.Second)
	}
	e.put(e.name, storage.StateCompleted, -time.Second)
	e.put(e.name, storage.StateRetryable, time.Hour)
	e.id = e.put(e.name, storage.StateProcessing, -time.Second)
	_, err := e.store.Renew(e.Context(), e.id, 7, time.Hour)
	e.must(err)

	store, _ := e.store.(storage.ResumeStore)
	if n, err := store.Queued(e.Context(), []string{e.name}, 100); n != 2 || err != nil {
		e.Errorf("%d are queued, %v; want 2", n, err)
	}
	_, err = e.store.Sweep(e.Context(), 1000)
	e.must(err)
	for range 10 {
		for _, d := range e.due(2) {
			r := d.View.Record
			if e.id = d.ID; !want[d.ID] || d.View.State() == storage.StateProcessing || string(r.Body) != "request" {
				e.Fatalf("%v was found as %+v", d.ID, r)
			}
			if now := e.view(); now.Record.Revision != r.Revision || now.Record.State != r.State || now.Record.ExpiresAt.Sub(now.Now) < time.Hour/2 {
				e.Fatalf("%v was left as %+v", d.ID, now.Record)
			}
			delete(want, d.ID)
		}
	}
	if len(want) > 0 {
		e.Errorf("%v were not found", want)
	}
}

func racingWorkersGetOtherRecords(e *env) {
	const records = 60
	for range records {
		e.put(e.name, storage.StateQueued, -time.Second)
	}
	var found sync.Map
	var count atomic.Int64
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range records {
				for _, d := range e.due(5) {
					if _, twice := found.LoadOrStore(d.ID, true); twice {
						e.Errorf("%v was found twice", d.ID)
					}
					count.Add(1)
				}
			}
		})
	}
	if wg.Wait(); count.Load() != records {
		e.Errorf("%d of %d were found", count.Load(), records)
	}
}

func abandonedCallIsFinishedWithNoRetry(e *env) {
	var charges atomic.Int64
	var downstream sync.Map
	body := func(end func(context.Context) error) func(context.Context) error {
		return func(ctx context.Context) error {
			downstream.Store(idempotent.DownstreamKey(ctx, "charge"), true)
			_, err := charge(ctx, "charge", &charges)
			return errors.Join(err, end(ctx))
		}
	}
	op, sealing, g := operation{Background: background.New, Resume: true}, idempotent.WithSealing(make([]byte, 32)), e.gate()
	e.start(e.leased(e.store, op, body(g.pass), noWorkers, sealing))
	<-g.reached
	e.expire()
	for i, end := range []error{errBroken, idempotent.Retryable(errBroken)} {
		e.id.Key = fmt.Sprint(i)
		e.wantError(e.call(e.leased(e.store, op, body(failFirst(end)), worker(noWorkers, sealing)...)), errBroken)
	}
	m := e.leased(e.store, op, body(succeed), worker(sealing)...)
	e.leased(e.store, op, body(succeed), worker(sealing)...)
	for _, e.id.Key = range []string{"key", "0", "1"} {
		e.awaitCompleted()
		if a := e.call(m); a.err != nil || !a.Replayed {
			e.Fatalf("got %+v, %v", a.Result, a.err)
		}
	}
	keys := 0
	for range downstream.Range {
		keys++
	}
	if charges.Load() != 3 || keys != 3 {
		e.Fatalf("%d charges under %d downstream keys, for 3 requests", charges.Load(), keys)
	}
}

func requestIsHeldAfterItsLastAttemptUntilReleased(e *env) {
	var mended atomic.Bool
	m := e.leased(e.store, operation{Background: background.New, Resume: true}, func(context.Context) error {
		if mended.Load() {
			return nil
		}
		return errBroken
	}, worker(idempotent.WithMaxResumes(2))...)
	e.wantError(e.call(m), errBroken)
	e.awaitHold()
	e.wantRuns(3)
	mended.Store(true)
	e.must(e.settle(settlement{State: storage.StateRetryable}))
	e.awaitCompleted()
	e.wantReplay(e.call(m), 4)
}

// asyncRunsOnAnotherInstance holds for both guarantees.
func asyncRunsOnAnotherInstance(e *env, instance func(operation, ...idempotent.Option) *method) {
	op := operation{Background: background.New, Async: true}
	front := instance(op, noWorkers)
	for _, a := range e.storm(16, front) {
		e.wantError(a, idempotent.ErrInProgress)
	}
	e.wantError(e.send(front, 2), idempotent.ErrKeyReused)
	e.wantState(storage.StateQueued)
	e.wantRuns(0)
	instance(op, worker()...)
	instance(op, worker()...)
	op.Wait = time.Minute
	if a := e.call(instance(op, noWorkers)); a.err != nil || !a.Replayed {
		e.Fatalf("got %+v, %v", a.Result, a.err)
	}
}

func asyncLeasedCallThatMayHaveRunIsHeld(e *env) {
	m := e.leased(e.store, operation{Background: background.New, Async: true}, failFirst(errBroken), worker()...)
	e.wantError(e.call(m), idempotent.ErrInProgress)
	e.awaitHold()
	e.wantError(e.call(m), idempotent.ErrOutcomeUnknown)
	e.wantRuns(1)
}

func asyncTransactionCommitsOnce[TX any](e *txEnv[TX]) {
	end := failFirst(errBroken)
	asyncRunsOnAnotherInstance(e.env, func(op operation, opts ...idempotent.Option) *method {
		return e.onStore(e.db.Store, op, func(ctx context.Context, _ TX) error { return end(ctx) }, opts...)
	})
	e.wantRuns(2)
	e.wantRows(1)
}
