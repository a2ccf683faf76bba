package storetest

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

var stepTests = []test[*env]{
	{"FinishedStepIsSkipped", finishedStepIsSkipped},
	{"UncheckpointedStepIsSavedWithTheRelease", uncheckpointedStepIsSavedWithTheRelease},
	{"ConcurrentStepsAreAllKept", concurrentStepsAreAllKept},
	{"FinishedStepIsKeptUntilItIsResolved", finishedStepIsKeptUntilItIsResolved},
	{"RefusalBeforeAFinishedStepIsHeld", refusalBeforeAFinishedStepIsHeld},
}

// charge is a step that counts its effects, and returns the count.
func charge(ctx context.Context, name string, charges *atomic.Int64) (int64, error) {
	return idempotent.Step(ctx, name, func(context.Context) (int64, error) { return charges.Add(1), nil })
}

func finishedStepIsSkipped(e *env) {
	var charges atomic.Int64
	keys := map[string]bool{}
	ends := []error{idempotent.Retryable(errBroken), errBroken, errBroken, nil}
	body := func(ctx context.Context) error {
		keys[idempotent.DownstreamKey(ctx, "charge")] = true
		if n, err := charge(ctx, "charge", &charges); n != 1 || err != nil {
			e.Errorf("the step returned %d, %v", n, err)
		}
		return ends[e.runs.Load()-1]
	}
	hold, rerun := e.leased(e.store, operation{}, body), e.leased(e.store, operation{Rerun: true}, body)

	e.wantError(e.call(hold), idempotent.ErrUnavailable)
	e.wantError(e.call(hold), idempotent.ErrOutcomeUnknown)
	e.wantError(e.call(rerun), errBroken)
	e.must(e.settle(settlement{State: idempotent.StateRetryable}))
	e.wantFresh(e.call(hold), 4)
	if charges.Load() != 1 || len(keys) != 1 {
		e.Fatalf("%d charges under the keys %v", charges.Load(), keys)
	}
}

func uncheckpointedStepIsSavedWithTheRelease(e *env) {
	f := &flaky{Store: e.store}
	var charges atomic.Int64
	m := e.leased(f, operation{}, func(ctx context.Context) error {
		f.down.Store(e.runs.Load() == 1)
		_, err := charge(ctx, "charge", &charges)
		f.down.Store(false)
		return idempotent.Retryable(err)
	})
	e.wantError(e.call(m), idempotent.ErrUnavailable)
	e.wantFresh(e.call(m), 2)
	if charges.Load() != 1 {
		e.Fatalf("%d charges", charges.Load())
	}
}

func concurrentStepsAreAllKept(e *env) {
	var charges atomic.Int64
	end := failFirst(idempotent.Retryable(errBroken))
	m := e.leased(e.store, operation{}, func(ctx context.Context) error {
		var wg sync.WaitGroup
		errs := make([]error, 8)
		for i := range errs {
			wg.Go(func() { _, errs[i] = charge(ctx, strconv.Itoa(i), &charges) })
		}
		wg.Wait()
		return errors.Join(errors.Join(errs...), end(ctx))
	})
	e.wantError(e.call(m), idempotent.ErrUnavailable)
	e.wantFresh(e.call(m), 2)
	if charges.Load() != 8 {
		e.Fatalf("%d charges for 8 steps", charges.Load())
	}
}

func finishedStepIsKeptUntilItIsResolved(e *env) {
	sealing := idempotent.WithSealing(make([]byte, 32))
	for name, end := range map[string]error{"retryable": idempotent.Retryable(errBroken), "released": errBroken} {
		for _, steps := range []bool{false, true} {
			e.id.Key = name + strconv.FormatBool(steps)
			e.call(e.leased(e.store, operation{}, func(ctx context.Context) error {
				if steps {
					_, _ = charge(ctx, "charge", new(atomic.Int64))
				}
				return end
			}, sealing))
			if name == "released" {
				e.must(e.settle(settlement{State: idempotent.StateRetryable}))
			}
			r := e.view().Record
			if forever := r.ExpiresAt.After(r.UpdatedAt.AddDate(100, 0, 0)); forever != steps || r.State != idempotent.StateRetryable {
				e.Fatalf("%s: the record is %s until %v", e.id.Key, r.State, r.ExpiresAt)
			}
			err := idempotent.Settle(e.Context(), e.store, e.id, settlement{State: idempotent.StateFailed, Problem: errDeclined, Reason: "refunded"}, sealing)
			if (err == nil) != steps {
				e.Fatalf("%s: settling gave %v", e.id.Key, err)
			}
		}
	}
}

func txStepTests[TX any]() []test[*txEnv[TX]] {
	return []test[*txEnv[TX]]{
		{"TxStepCommitsOnce", txStepCommitsOnce[TX]},
		{"TxStepOfAPausedOwnerChangesNothing", txStepOfAPausedOwnerChangesNothing[TX]},
		{"TxStepSurvivesALostCommitReply", txStepSurvivesALostCommitReply[TX]},
		{"StepsInsideATxStepDoNotHang", stepsInsideATxStepDoNotHang[TX]},
		{"RefusalBeforeAFinishedTxStepIsHeld", refusalBeforeAFinishedTxStepIsHeld[TX]},
	}
}

// record is a committing step that writes one row, and then calls end.
func (e *txEnv[TX]) record(ctx context.Context, end func(context.Context) error) error {
	_, err := idempotent.TxStep(ctx, "record", func(ctx context.Context, tx TX) (int, error) {
		return 1, errors.Join(e.db.Write(ctx, tx, e.id.Scope), end(ctx))
	})
	return err
}

func succeed(context.Context) error { return nil }

func txStepCommitsOnce[TX any](e *txEnv[TX]) {
	inStep, afterStep := failFirst(errBroken), failFirst(errBroken)
	m := e.leased(e.store, operation{Rerun: true}, func(ctx context.Context) error {
		if err := e.record(ctx, inStep); err != nil {
			return err
		}
		return afterStep(ctx)
	})
	e.wantError(e.call(m), errBroken)
	e.wantRows(0)
	e.wantError(e.call(m), errBroken)
	e.wantRows(1)
	e.wantFresh(e.call(m), 3)
	e.wantRows(1)
}

func txStepOfAPausedOwnerChangesNothing[TX any](e *txEnv[TX]) {
	g := e.gate()
	paused := e.start(e.leased(e.store, operation{Rerun: true}, func(ctx context.Context) error {
		_ = g.pass(ctx)
		return e.record(ctx, succeed)
	}))
	<-g.reached
	e.expire()
	e.wantFresh(e.call(e.leased(e.store, operation{Rerun: true}, func(ctx context.Context) error { return e.record(ctx, succeed) })), 2)
	g.open()
	e.wantReplay(paused(), 2)
	e.wantRows(1)
}

func txStepSurvivesALostCommitReply[TX any](e *txEnv[TX]) {
	m := e.leased(deaf[TX]{e.db.Store}, operation{}, func(ctx context.Context) error { return e.record(ctx, succeed) })
	e.wantFresh(e.call(m), 1)
	e.wantRows(1)
}

func stepsInsideATxStepDoNotHang[TX any](e *txEnv[TX]) {
	var charges atomic.Int64
	inStep := failFirst(idempotent.Retryable(errBroken))
	m := e.leased(e.store, operation{}, func(outer context.Context) error {
		return e.record(outer, func(ctx context.Context) error {
			brief, cancel := context.WithTimeout(outer, 20*time.Millisecond)
			defer cancel()
			if _, err := idempotent.TxStep(brief, "inner", func(context.Context, TX) (int, error) { return 0, nil }); err == nil {
				e.Error("a TxStep ran inside another")
			}
			_, err := charge(outer, "charge", &charges)
			return errors.Join(err, inStep(ctx))
		})
	})
	e.wantError(e.call(m), idempotent.ErrUnavailable)
	e.wantFresh(e.call(m), 2)
	if e.wantRows(1); charges.Load() != 1 {
		e.Fatalf("%d charges", charges.Load())
	}
}
