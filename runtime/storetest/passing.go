package storetest

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// A checkout makes a charge, and then stops with the error of its first attempt. Later
// attempts are refused before they reach the charge, until it is restocked.
type checkout struct {
	attempts, charges atomic.Int64
	restocked         atomic.Bool
	stop              error
}

func (c *checkout) run(ctx context.Context) error {
	first := c.attempts.Add(1) == 1
	if !first && !c.restocked.Load() {
		return errDeclined
	}
	if _, err := charge(ctx, "charge", &c.charges); err != nil || !first {
		return err
	}
	return c.stop
}

// wantHeldFor checks that an operator finds the record among the unknown ones, with
// an error that names the step.
func (e *env) wantHeldFor(step string) {
	e.Helper()
	v := e.view()
	entry := admin.NewEntry(e.id, v)
	if !v.Record.Held() || entry.State != idempotent.StateUnknown || !strings.Contains(entry.Error, step) || !strings.Contains(entry.Error, errDeclined.Code) {
		e.Fatalf("the record is %+v, want it held for the step %s", entry, step)
	}
	store, ok := e.store.(admin.Store)
	if !ok {
		return
	}
	for listed, err := range admin.List(e.Context(), store, admin.Filter{Scope: e.id.Scope, States: admin.Unresolved()}) {
		if e.must(err); listed.ID() == e.id && listed.State == entry.State && listed.Error == entry.Error {
			return
		}
	}
	e.Fatal("the record is not listed")
}

func refusalBeforeAFinishedStepIsHeld(e *env) {
	notDone := func(context.Context, request) (result, idempotent.Verdict, error) {
		return result{}, idempotent.NotDone, nil
	}
	declined := func(context.Context, request) (result, idempotent.Verdict, error) {
		return result{}, idempotent.Done, errDeclined
	}
	for name, tt := range map[string]struct {
		op   operation
		stop error
	}{
		"retry":      {operation{}, idempotent.Retryable(errBroken)},
		"rerun":      {operation{Rerun: true}, errBroken},
		"not done":   {operation{Reconcile: notDone}, errBroken},
		"reconciled": {operation{Reconcile: declined}, errBroken},
	} {
		e.id.Key = name
		c := &checkout{stop: tt.stop}
		m := e.leased(e.store, tt.op, c.run)
		e.wantError(e.call(m), errBroken)
		for range 2 {
			if a := e.call(m); !errors.Is(a.err, idempotent.ErrOutcomeUnknown) || errors.Is(a.err, errDeclined) {
				e.Fatalf("%s: got %v", name, a.err)
			}
			e.wantHeldFor("charge")
		}
		c.restocked.Store(true)
		e.must(e.settle(settlement{State: idempotent.StateRetryable}))
		if e.must(e.call(m).err); c.charges.Load() != 1 {
			e.Fatalf("%s: %d charges", name, c.charges.Load())
		}
	}
}

func backgroundRefusalBeforeAFinishedStepIsHeld(e *env) {
	for name, op := range map[string]operation{"resume": {Background: background.New, Resume: true}, "async": {Background: background.New, Async: true}} {
		e := newEnv(e.T, e.store)
		c := &checkout{stop: idempotent.Retryable(errBroken)}
		e.call(e.leased(e.store, op, c.run, worker()...))
		e.eventually("the second attempt to end", func() bool { r := e.view().Record; return r.Held() || r.State.Final() })
		e.wantHeldFor("charge")
		c.restocked.Store(true)
		e.must(e.settle(settlement{State: idempotent.StateRetryable}))
		if e.awaitCompleted(); c.charges.Load() != 1 {
			e.Fatalf("%s: %d charges", name, c.charges.Load())
		}
	}
}

func refusalBeforeAFinishedTxStepIsHeld[TX any](e *txEnv[TX]) {
	m := e.leased(e.store, operation{Rerun: true}, func(ctx context.Context) error {
		if e.runs.Load() == 2 {
			return errDeclined
		}
		if err := e.record(ctx, succeed); err != nil || e.runs.Load() > 1 {
			return errors.Join(err, errDeclined)
		}
		return errBroken
	})
	e.wantError(e.call(m), errBroken)
	e.wantError(e.call(m), idempotent.ErrOutcomeUnknown)
	e.wantHeldFor("record")
	e.wantError(e.call(m), errDeclined) // this attempt has passed the step
	e.wantState(idempotent.StateFailed)
	e.wantRows(1)
}
