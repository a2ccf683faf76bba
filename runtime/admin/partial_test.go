package admin_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestRecordWithAFinishedStepStaysUnresolvedUntilSettled(t *testing.T) {
	onEveryStore(t, func(f fixture) {
		charges := 0
		m := testmethod.Leased(f.T, f.store, testmethod.Op{Name: "pay"}, func(ctx context.Context) (string, error) {
			_, err := idempotent.Step(ctx, "charge", func(context.Context) (int, error) { charges++; return charges, nil })
			return "", idempotent.Retryable(errors.Join(err, errors.New("the warehouse is busy")))
		})
		m.Want("k", "unavailable")
		f.put("*", "no-steps", "pay", idempotent.StateRetryable)
		must(admin.Sweep(f.Context(), f.store, nil))

		f.want(in(admin.Partial), "*:k ")
		f.want(in(idempotent.StateRetryable), "*:no-steps ")
		f.wantStats(admin.CountQuery{Unresolved: true}, admin.Summary{Operation: "pay", Partial: 1})
		f.wantStats(admin.CountQuery{}, admin.Summary{Operation: "pay", Partial: 1, Retryable: 1})
		erased := must(admin.Erase(f.Context(), f.store, admin.Erasure{Scope: "*"}))
		if want := []admin.Erased{{Scope: "*", Deleted: 1, Partial: 1}}; !slices.Equal(erased, want) {
			f.Errorf("erased %+v, want %+v", erased, want)
		}

		must(admin.Settle(f.Context(), f.store, f.entries(in(admin.Partial)), idempotent.Settlement[string]{State: idempotent.StateCompleted, Value: "shipped", Reason: "by hand"}))
		f.want(in(admin.Partial), "")
		if m.Want("k", "shipped again"); charges != 1 {
			f.Errorf("%d charges, want 1", charges)
		}
	})
}

// losesAReply applies its first write, and reports an error for it.
type losesAReply struct {
	idempotent.Store
	lost bool
}

func (s *losesAReply) Swap(ctx context.Context, w idempotent.Write) (idempotent.View, bool, error) {
	view, ok, err := s.Store.Swap(ctx, w)
	if !s.lost {
		s.lost = true
		return idempotent.View{}, false, errors.New("the reply was lost")
	}
	return view, ok, err
}

func TestSettlementWhoseReplyIsLostIsConfirmed(t *testing.T) {
	f := stores["memory"](t)
	f.put("a", "k", "pay", lapsed)
	release := idempotent.Settlement[string]{State: idempotent.StateRetryable, Reason: "checked"}
	if settled, err := admin.Settle(t.Context(), &losesAReply{Store: f.store}, f.entries(admin.Filter{}), release); len(settled) != 1 {
		t.Fatal(err)
	}
}
