package storetest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

var faultTests = []test[*env]{
	{"LostRepliesAreRecognised", lostRepliesAreRecognised},
	{"ResentWritesAreRecognised", resentWritesAreRecognised},
	{"MethodDoesNotRunWithoutAClaim", methodDoesNotRunWithoutAClaim},
	{"UnconfirmedClaimIsWithdrawn", unconfirmedClaimIsWithdrawn},
	{"UnsavedResultIsReturnedAndSavedLater", unsavedResultIsReturnedAndSavedLater},
	{"UnsavedResultIsNotToldIfARerunCouldReplaceIt", unsavedResultIsNotToldIfARerunCouldReplaceIt},
	{"VisibleClaimIsNoProofThatItLasts", visibleClaimIsNoProofThatItLasts},
	{"ResultIsStoredIfItsClaimIsGone", resultIsStoredIfItsClaimIsGone},
}

// A flaky store stands for the network between a process and the real one.
type flaky struct {
	idempotent.Store
	down         atomic.Bool  // nothing arrives
	lose         atomic.Int64 // this many writes are applied, and their replies lost
	deafToClaims atomic.Bool  // the replies to takeovers are lost
	unreplicated atomic.Bool  // writes are applied, and never confirmed
	resend       bool         // every write arrives twice, and the second reply counts
}

func (f *flaky) Swap(ctx context.Context, w idempotent.Write) (idempotent.View, bool, error) {
	if f.down.Load() {
		return idempotent.View{}, false, errBroken
	}
	view, ok, err := f.Store.Swap(ctx, w)
	if f.resend {
		return f.Store.Swap(ctx, w)
	}
	if f.unreplicated.Load() && ok || f.lose.Add(-1) >= 0 || f.deafToClaims.Load() && w.Expect != 0 && w.Record.State == idempotent.StateProcessing {
		return idempotent.View{}, false, errBroken
	}
	return view, ok, err
}

func (f *flaky) Renew(ctx context.Context, id idempotent.ID, owner int64, lease time.Duration) (bool, error) {
	if f.down.Load() {
		return false, errBroken
	}
	return f.Store.Renew(ctx, id, owner, lease)
}

func lostRepliesAreRecognised(e *env) {
	f := &flaky{Store: e.store}
	f.lose.Store(1) // the claim's
	m := e.leased(f, operation{}, func(context.Context) error {
		f.lose.Store(1) // the completion's
		return nil
	})
	e.wantFresh(e.call(m), 1)
	e.wantReplay(e.call(m), 1)
	e.wantRuns(1)
}

func resentWritesAreRecognised(e *env) {
	m := e.leased(&flaky{Store: e.store, resend: true}, operation{}, func(ctx context.Context) error {
		_, err := idempotent.Step(ctx, "charge", func(context.Context) (int, error) { return 1, nil })
		return err
	})
	e.wantFresh(e.call(m), 1)
	e.wantReplay(e.call(m), 1)
	e.wantRuns(1)
}

func methodDoesNotRunWithoutAClaim(e *env) {
	f := &flaky{Store: e.store}
	f.down.Store(true)
	m := e.leased(f, operation{}, nil)
	e.wantError(e.call(m), idempotent.ErrUnavailable)
	e.wantRuns(0)
	f.down.Store(false)
	e.wantFresh(e.call(m), 1)
}

func unconfirmedClaimIsWithdrawn(e *env) {
	f := &flaky{Store: e.store}
	f.lose.Store(1000)
	m := e.leased(f, operation{}, nil)
	e.wantError(e.call(m), idempotent.ErrUnavailable)
	f.lose.Store(0)
	e.eventually("the claim to be withdrawn", func() bool { return e.view().State() == idempotent.StateAbsent })
	e.wantFresh(e.send(m, 2), 1)

	// A claim over an earlier attempt leaves that attempt's hash in place.
	e.id.Key = "retried"
	e.call(e.leased(e.store, operation{}, failFirst(idempotent.Retryable(errBroken))))
	f.deafToClaims.Store(true)
	e.wantError(e.call(m), idempotent.ErrUnavailable)
	e.eventually("the claim to be withdrawn", func() bool { return e.view().Vacant() })
	e.wantError(e.send(m, 2), idempotent.ErrKeyReused)
}

func unsavedResultIsReturnedAndSavedLater(e *env) {
	f := &flaky{Store: e.store}
	m := e.leased(f, operation{}, func(context.Context) error {
		f.down.Store(true)
		return nil
	})
	other := e.leased(e.store, operation{}, nil)
	e.wantFresh(e.call(m), 1)
	e.wantError(e.call(other), idempotent.ErrInProgress)
	f.down.Store(false)
	e.eventually("the result to be saved", func() bool { return e.view().State() == idempotent.StateCompleted })
	e.wantReplay(e.call(other), 1)
	e.wantRuns(1)
}

func unsavedResultIsNotToldIfARerunCouldReplaceIt(e *env) {
	f := &flaky{Store: e.store}
	m := e.leased(f, operation{Rerun: true}, func(context.Context) error {
		f.down.Store(true)
		return errDeclined
	})
	e.wantError(e.call(m), idempotent.ErrUnavailable)
	e.expire()
	e.wantFresh(e.call(e.leased(e.store, operation{Rerun: true}, nil)), 2)
	f.down.Store(false)
	e.wantReplay(e.call(m), 2)
}

func methodIsCancelledWhenRenewalFails(e *env) {
	f := &flaky{Store: e.store}
	var cause error
	m := e.leased(f, operation{}, func(ctx context.Context) error {
		f.down.Store(true)
		<-ctx.Done()
		cause = ctx.Err()
		f.down.Store(false)
		return cause
	}, idempotent.WithLease(2*time.Second))
	e.wantError(e.call(m), idempotent.ErrOutcomeUnknown)
	if !errors.Is(cause, context.Canceled) {
		e.Fatalf("the method ended by %v, not by losing its lease", cause)
	}
}

func visibleClaimIsNoProofThatItLasts(e *env) {
	f := &flaky{Store: e.store}
	f.unreplicated.Store(true)
	e.wantError(e.call(e.leased(f, operation{}, nil)), idempotent.ErrUnavailable)
	e.wantRuns(0)
	f.unreplicated.Store(false)
}

func resultIsStoredIfItsClaimIsGone(e *env) {
	m := e.leased(e.store, operation{}, func(ctx context.Context) error {
		e.swap(e.write(idempotent.StateCompleted, e.view().Record.Revision, 1, -time.Second))
		for e.view().Record != nil {
			if _, err := e.store.Sweep(ctx, 1000); err != nil {
				return err
			}
		}
		return nil
	})
	e.wantFresh(e.call(m), 1)
	e.wantReplay(e.call(m), 1)
}
