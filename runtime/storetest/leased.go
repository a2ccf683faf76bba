package storetest

import (
	"context"
	"errors"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

var leasedTests = []test[*env]{
	{"LeasedResultIsReplayed", func(e *env) { resultIsReplayed(e, e.leased(e.store, operation{}, nil)) }},
	{"LeasedDuplicatesRunOnce", leasedDuplicatesRunOnce},
	{"LeasedFinalErrorIsReplayed", leasedFinalErrorIsReplayed},
	{"LeasedRetryableKeepsTheHash", leasedRetryableKeepsTheHash},
	{"LeasedUncertainEndIsHeld", leasedUncertainEndIsHeld},
	{"LeasedWaitersGetTheResult", leasedWaitersGetTheResult},
}

// renewalTests each wait for about one lease.
var renewalTests = []test[*env]{
	{"LeaseIsRenewedUnderASlowMethod", leaseIsRenewedUnderASlowMethod},
	{"LeaseIsNotRenewedPastTheTimeout", leaseIsNotRenewedPastTheTimeout},
	{"MethodIsCancelledWhenRenewalFails", methodIsCancelledWhenRenewalFails},
}

// resultIsReplayed holds for both guarantees.
func resultIsReplayed(e *env, m *method) {
	e.wantFresh(e.call(m), 1)
	for _, a := range e.storm(32, m) {
		e.wantReplay(a, 1)
	}
	e.wantError(e.send(m, 2), idempotent.ErrKeyReused)
	if s, err := m.Lookup(e.Context(), e.id.Key); err != nil || s.State != idempotent.StateCompleted || s.Value.Run != 1 {
		e.Fatalf("look-up: %+v, %v", s, err)
	}
	e.expire()
	e.wantState(idempotent.StateAbsent)
	e.wantFresh(e.send(m, 2), 2)
	e.wantReplay(e.send(m, 2), 2)
	e.wantRuns(2)
}

func leasedDuplicatesRunOnce(e *env) {
	a, b := e.leased(e.store, operation{}, nil), e.leased(e.store, operation{}, nil)
	e.wantOneAnswer(e.storm(64, a, b))
	e.expire()
	e.wantOneAnswer(e.storm(64, a, b))
	e.wantRuns(2)
}

func leasedFinalErrorIsReplayed(e *env) {
	m := e.leased(e.store, operation{}, failFirst(errDeclined))
	for _, replayed := range []bool{false, true} {
		if a := e.call(m); !errors.Is(a.err, errDeclined) || !idempotent.IsFinal(a.err) || a.Replayed != replayed {
			e.Fatalf("got %+v, %v", a.Result, a.err)
		}
	}
	e.wantRuns(1)
}

func leasedRetryableKeepsTheHash(e *env) {
	for i, err := range []error{idempotent.Retryable(errBroken), &idempotent.Problem{Status: 403}, &idempotent.Problem{Status: 429}} {
		e.id.Key += "+"
		m := e.leased(e.store, operation{}, failFirst(err))
		if a := e.call(m); !errors.Is(a.err, err) || idempotent.IsFinal(a.err) {
			e.Fatalf("got %v for %v", a.err, err)
		}
		e.wantError(e.send(m, 2), idempotent.ErrKeyReused)
		e.wantFresh(e.call(m), int64(2*i+2))
	}
}

// uncertainEnds are the ways in which a method can stop without saying whether
// it had its effect. They need a timeout that is soon over.
var uncertainEnds = []func(context.Context) error{
	func(context.Context) error { return errBroken },
	func(context.Context) error { return &idempotent.Problem{Status: 408} },
	func(context.Context) error { return &idempotent.Problem{Status: 502} },
	func(context.Context) error { panic("oops") },
	func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	func(ctx context.Context) error { <-ctx.Done(); return errDeclined },
}

func leasedUncertainEndIsHeld(e *env) {
	for _, end := range uncertainEnds {
		e.id.Key += "+"
		m := e.leased(e.store, operation{Timeout: 50 * time.Millisecond}, end)
		e.wantError(e.call(m), idempotent.ErrOutcomeUnknown)
		e.wantError(e.call(m), idempotent.ErrOutcomeUnknown)
		e.wantState(idempotent.StateUnknown)
	}
	e.wantRuns(int64(len(uncertainEnds)))
}

func leaseIsRenewedUnderASlowMethod(e *env) {
	g := e.gate()
	m := e.leased(e.store, operation{Rerun: true}, func(ctx context.Context) error {
		_ = g.pass(ctx)
		return context.Cause(ctx)
	}, idempotent.WithLease(3*time.Second))
	first := e.start(m)
	<-g.reached
	time.Sleep(4 * time.Second)
	e.wantError(e.call(m), idempotent.ErrInProgress)
	g.open()
	e.wantFresh(first(), 1)
	e.wantRuns(1)
}

func leaseIsNotRenewedPastTheTimeout(e *env) {
	g := e.gate()
	m := e.leased(e.store, operation{Timeout: 50 * time.Millisecond}, g.pass, idempotent.WithLease(2*time.Second))
	first := e.start(m)
	<-g.reached
	e.eventually("the lease to lapse", func() bool { return e.view().State() == idempotent.StateUnknown })
	e.wantError(e.call(m), idempotent.ErrOutcomeUnknown)

	// Nobody has taken over or settled, so the late result is accepted.
	g.open()
	e.wantFresh(first(), 1)
	e.wantReplay(e.call(m), 1)
}

func leasedWaitersGetTheResult(e *env) {
	g := e.gate()
	op := operation{Wait: time.Minute}
	waitersGetTheResult(e, g, e.leased(e.store, op, g.pass), e.leased(e.store, op, g.pass))
}

// waitersGetTheResult holds for both guarantees. The methods stop at g.
func waitersGetTheResult(e *env, g *gate, here, elsewhere *method) {
	first := e.start(here)
	<-g.reached
	changed := make(chan answer, 1)
	go func() { changed <- e.send(elsewhere, 2) }()
	time.AfterFunc(200*time.Millisecond, g.open)
	for _, a := range e.storm(50, here, elsewhere) {
		e.wantReplay(a, 1)
	}
	e.wantFresh(first(), 1)
	e.wantError(<-changed, idempotent.ErrKeyReused)
	e.wantRuns(1)
}
