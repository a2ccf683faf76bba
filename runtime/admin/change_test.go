package admin_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

// doubtful returns a method that finishes a step and then fails, and its count of runs.
func (f fixture) doubtful(op testmethod.Op, opts ...idempotent.Option) (testmethod.Method, *int) {
	runs := new(int)
	return testmethod.Leased(f.T, f.store, op, func(ctx context.Context) (string, error) {
		*runs++
		_, err := idempotent.Step(ctx, "charge", func(context.Context) (string, error) { return "ch_1", nil })
		return "", errors.Join(err, errors.New("the line went dead"))
	}, opts...), runs
}

var release = idempotent.Settlement[string]{State: idempotent.StateRetryable, Reason: "outage"}

func TestShowThenSettle(t *testing.T) {
	onEveryStore(t, func(f fixture) {
		m, runs := f.doubtful(testmethod.Op{})
		m.Want("k", "outcome-unknown")
		id := idempotent.ID{Scope: "*", Key: "k"}
		r := must(admin.Show(f.Context(), f.store, id))
		if r.State != idempotent.StateUnknown || string(r.Steps["charge"]) != `"ch_1"` {
			f.Errorf("got %+v", r)
		}
		must(admin.Settle(f.Context(), f.store, []admin.Entry{r.Entry}, idempotent.Settlement[string]{State: idempotent.StateCompleted, Value: "paid", Reason: "ticket 81"}))
		m.Want("k", "paid again")
		if r = must(admin.Show(f.Context(), f.store, id)); r.Reason != "ticket 81" || string(r.Body) != `"paid"` || *runs != 1 {
			f.Errorf("after %d runs, got %+v", *runs, r)
		}
		if _, err := admin.Show(f.Context(), f.store, idempotent.ID{Scope: "*", Key: "other"}); !errors.Is(err, admin.ErrNoRecord) {
			f.Errorf("an unused key gave %v", err)
		}
	})
}

func TestShowLeavesSealedContentOut(t *testing.T) {
	f := fixture{T: t, store: memstore.New()}
	m, _ := f.doubtful(testmethod.Op{}, idempotent.WithSealing(bytes.Repeat([]byte{1}, 32)))
	m.Want("k", "outcome-unknown")
	if r := must(admin.Show(t.Context(), f.store, idempotent.ID{Scope: "*", Key: "k"})); !r.Sealed || len(r.Body)+len(r.Steps) > 0 {
		t.Errorf("got %+v", r)
	}
}

func TestBulkSettleTouchesOnlyWhatWasListedAndUnknown(t *testing.T) {
	onEveryStore(t, func(f fixture) {
		m, _ := f.doubtful(testmethod.Op{Rerun: true})
		for _, key := range []string{"1", "2", "3"} {
			m.Want(key, "internal")
		}
		f.put("*", "0-alive", "pay", idempotent.StateProcessing)
		listed := f.entries(admin.Filter{})

		dry := release
		dry.DryRun = true
		if would, err := admin.Settle(f.Context(), f.store, listed, dry); len(would) != 3 || !errors.Is(err, idempotent.ErrNotUnknown) {
			f.Errorf("the dry run gave %v, %v", would, err)
		}
		if _, err := admin.Settle(f.Context(), f.store, listed[1:], idempotent.Settlement[string]{State: idempotent.StateCompleted, Reason: "r"}); err == nil {
			f.Error("three calls were given one result")
		}
		f.want(in(idempotent.StateUnknown), "*:1 *:2 *:3 ")

		m.Want("2", "internal") // a new attempt, which nobody has looked into
		if settled, err := admin.Settle(f.Context(), f.store, listed, release); len(settled) != 2 || !errors.Is(err, admin.ErrChanged) {
			f.Errorf("got %v, %v", settled, err)
		}
		f.want(in(admin.Partial), "*:1 *:3 ")
		f.want(in(idempotent.StateUnknown, idempotent.StateProcessing), "*:0-alive *:2 ")
	})
}

func TestSweepReportsProgressAndKeepsLiveRecords(t *testing.T) {
	f := fixture{T: t, store: memstore.New()}
	f.putOneOfEach()
	for i := range 2100 {
		f.put("c", strconv.Itoa(i), "pay", expired)
	}
	var progress []int
	total := must(admin.Sweep(t.Context(), f.store, func(n int) { progress = append(progress, n) }))
	if total != 2101 || !slices.Equal(progress, []int{1000, 2000, 2101}) {
		t.Errorf("swept %d, with progress %v", total, progress)
	}
	f.want(admin.Filter{}, "*:done a:Z|run a:done a:lapsed a,1:lost b:again ")
}

func (f fixture) wantErased(e admin.Erasure, want ...admin.Erased) {
	f.Helper()
	if got, err := admin.Erase(f.Context(), f.store, e); err != nil || !slices.Equal(got, want) {
		f.Errorf("%+v gave %+v (%v), want %+v", e, got, err, want)
	}
}

func TestErase(t *testing.T) {
	onEveryStore(t, func(f fixture) {
		for _, scope := range []string{"acme", "acme,7", "acme2", "acme/bob", "bill/acme", "bill/acme,7", "bob,acme", "ship/acme"} {
			f.put(scope, "k", "pay", idempotent.StateCompleted)
		}
		f.put("acme", "lost", "pay", lapsed)
		f.put("acme", "old", "pay", expired)
		f.put("acme", "run", "pay", idempotent.StateProcessing)
		exact := admin.Erased{Scope: "acme", Deleted: 1, Running: 1, Unknown: 1}
		if f.keepsExpired {
			exact.Deleted++
		}
		f.wantErased(admin.Erasure{Scope: "acme", DryRun: true}, exact)
		f.wantErased(admin.Erasure{Scope: "acme"}, exact)
		f.wantErased(admin.Erasure{Scope: "bill/acme", Related: true}, admin.Erased{Scope: "bill/acme", Deleted: 1}, admin.Erased{Scope: "bill/acme,7", Deleted: 1})
		f.wantErased(admin.Erasure{Scope: "acme", Related: true, Unknown: true},
			admin.Erased{Scope: "acme", Deleted: 1, Running: 1}, admin.Erased{Scope: "acme,7", Deleted: 1}, admin.Erased{Scope: "ship/acme", Deleted: 1})
		if _, err := admin.Erase(f.Context(), f.store, admin.Erasure{}); err == nil {
			f.Error("an empty scope was accepted")
		}
		f.want(admin.Filter{}, "acme:run acme/bob:k acme2:k bob,acme:k ")
	})
}

func TestDeleteSparesARecordClaimedSinceItWasListed(t *testing.T) {
	onEveryStore(t, func(f fixture) {
		m, _ := f.doubtful(testmethod.Op{Rerun: true})
		m.Want("k", "internal")
		var listed []storage.Item
		for item, err := range f.store.Scan(f.Context(), admin.Query{}) {
			if listed = append(listed, item); err != nil {
				f.Fatal(err)
			}
		}
		testmethod.Leased(f.T, f.store, testmethod.Op{Rerun: true}, func(ctx context.Context) (string, error) {
			n, err := f.store.Delete(ctx, listed)
			return "deleted " + strconv.Itoa(n), err
		}).Want("k", "deleted 0")
		m.Want("k", "deleted 0 again")
	})
}
