package storetest

import (
	"context"
	"errors"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

var recoveryTests = []test[*env]{
	{"PausedOwnerChangesNothing", pausedOwnerChangesNothing},
	{"RerunHappensOnceAndOnlyWithinTTL", rerunHappensOnceAndOnlyWithinTTL},
	{"RetryableRerunStaysUnknown", retryableRerunStaysUnknown},
	{"ReconcileDecides", reconcileDecides},
	{"SettleEndsTheDoubt", settleEndsTheDoubt},
	{"SettleRefusesALiveOwnerAndFencesALateOne", settleRefusesALiveOwnerAndFencesALateOne},
}

func pausedOwnerChangesNothing(e *env) {
	g := e.gate()
	var stepErr error
	paused := e.start(e.leased(e.store, operation{Rerun: true}, func(ctx context.Context) error {
		_, stepErr = idempotent.Step(ctx, "late", func(ctx context.Context) (int, error) { return 1, g.pass(ctx) })
		return nil
	}))
	<-g.reached
	e.expire()
	successor := e.leased(e.store, operation{Rerun: true}, nil)
	e.wantFresh(e.call(successor), 2)
	revision := e.view().Record.Revision

	g.open()
	e.wantReplay(paused(), 2)
	if stepErr == nil || e.view().Record.Revision != revision {
		e.Fatalf("the paused owner wrote to the record; its step returned %v", stepErr)
	}
}

func rerunHappensOnceAndOnlyWithinTTL(e *env) {
	op := operation{Rerun: true, TTL: time.Hour}
	broken := e.leased(e.store, op, uncertainEnds[0])
	if a := e.call(broken); !errors.Is(a.err, errBroken) || errors.Is(a.err, idempotent.ErrOutcomeUnknown) {
		e.Fatalf("got %v, want an error that invites a retry", a.err)
	}
	e.wantError(e.send(broken, 2), idempotent.ErrKeyReused)
	e.wantOneAnswer(e.storm(32, e.leased(e.store, op, nil), e.leased(e.store, op, nil)))
	e.wantRuns(2)

	e.id.Key = "old"
	e.call(broken)
	r := *e.view().Record
	r.CreatedAt = r.CreatedAt.Add(-59 * time.Minute)
	e.swap(idempotent.Write{ID: e.id, Expect: r.Revision, Record: r})
	e.wantError(e.call(broken), errBroken)
	r = *e.view().Record
	r.CreatedAt = r.CreatedAt.Add(-2 * time.Minute)
	e.swap(idempotent.Write{ID: e.id, Expect: r.Revision, Record: r})
	e.wantError(e.call(broken), idempotent.ErrOutcomeUnknown)
	e.wantRuns(4)
}

func retryableRerunStaysUnknown(e *env) {
	e.call(e.leased(e.store, operation{Rerun: true}, uncertainEnds[0]))
	e.wantError(e.call(e.leased(e.store, operation{Rerun: true}, failFirst(idempotent.Retryable(errBroken)))), idempotent.ErrUnavailable)
	e.wantState(idempotent.StateUnknown)
}

func reconcileDecides(e *env) {
	var verdict idempotent.Verdict
	var verdictErr error
	op := operation{Reconcile: func(_ context.Context, req request) (result, idempotent.Verdict, error) {
		return result{Run: int64(100 * req.Amount)}, verdict, verdictErr
	}}
	broken, m := e.leased(e.store, op, uncertainEnds[0]), e.leased(e.store, op, nil)
	says := func(v idempotent.Verdict, err error) answer {
		verdict, verdictErr = v, err
		return e.call(m)
	}

	e.wantError(e.call(broken), errBroken)
	e.wantError(says(idempotent.StillUnknown, nil), idempotent.ErrOutcomeUnknown)
	e.wantError(says(idempotent.NotDone, errDeclined), idempotent.ErrUnavailable)
	e.wantError(says(idempotent.Done, errBroken), idempotent.ErrUnavailable)
	e.wantState(idempotent.StateUnknown)
	e.wantFresh(says(idempotent.Done, nil), 100)
	e.wantReplay(says(idempotent.NotDone, nil), 100)
	e.wantRuns(1)

	e.id.Key = "not done"
	e.call(broken)
	e.wantFresh(says(idempotent.NotDone, nil), 3)

	e.id.Key = "declined"
	e.call(broken)
	e.wantError(says(idempotent.Done, errDeclined), errDeclined)
	e.wantState(idempotent.StateFailed)
	e.wantRuns(4)
}

type settlement = idempotent.Settlement[result]

func (e *env) settle(s settlement) error {
	s.Reason = "checked with the provider"
	return idempotent.Settle(e.Context(), e.store, e.id, s)
}

func settleEndsTheDoubt(e *env) {
	op := operation{TTL: 72 * time.Hour}
	broken, m := e.leased(e.store, op, uncertainEnds[0]), e.leased(e.store, op, nil)

	e.call(broken)
	e.must(e.settle(settlement{State: idempotent.StateCompleted, Value: result{42}}))
	e.wantReplay(e.call(m), 42)
	if r := e.view().Record; r.ExpiresAt.Sub(r.UpdatedAt).Round(time.Hour) != op.TTL {
		e.Fatalf("settled at %v, kept until %v", r.UpdatedAt, r.ExpiresAt)
	}
	if err := e.settle(settlement{State: idempotent.StateRetryable}); !errors.Is(err, idempotent.ErrNotUnknown) {
		e.Fatalf("settling twice: %v", err)
	}

	e.id.Key = "failed"
	e.call(broken)
	e.must(e.settle(settlement{State: idempotent.StateFailed, Problem: errDeclined}))
	e.wantError(e.call(m), errDeclined)

	e.id.Key = "released"
	e.call(broken)
	e.must(e.settle(settlement{State: idempotent.StateRetryable}))
	e.wantFresh(e.call(m), 4)
}

func settleRefusesALiveOwnerAndFencesALateOne(e *env) {
	g := e.gate()
	late := e.start(e.leased(e.store, operation{}, g.pass))
	<-g.reached
	failed := settlement{State: idempotent.StateFailed, Problem: errDeclined}
	if err := e.settle(failed); !errors.Is(err, idempotent.ErrNotUnknown) {
		e.Fatalf("settling under a live lease: %v", err)
	}
	e.expire()
	e.must(e.settle(failed))
	g.open()
	e.wantError(late(), errDeclined)
	e.wantState(idempotent.StateFailed)
}
