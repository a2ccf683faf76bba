package admin_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

// putContent stores a record of "pay" that was first tried that long ago.
func (f fixture) putContent(key string, c record.Content, keys record.Keys, ttl, age time.Duration) {
	w := idempotent.Write{ID: idempotent.ID{Scope: "*", Key: key}, TTL: ttl, Resumable: c.Request}
	w.Record = idempotent.Record{Operation: "pay", Hash: []byte{1}, Revision: 1, Owner: 1, CreatedAt: time.Now().Add(-age)}
	keys.Pack(w.ID, &w.Record, c)
	if _, ok, err := f.store.Swap(f.Context(), w); !ok {
		f.Fatal(err)
	}
}

func TestBacklogIsCountedApartFromWhatWaitsForAPerson(t *testing.T) {
	onEveryStore(t, func(f fixture) {
		stored := func(s idempotent.State) record.Content { return record.Content{State: s, Request: true, Attempts: 1} }
		f.putContent("backing-off", stored(idempotent.StateUnknown), record.Keys{make([]byte, 32)}, time.Hour, 0)
		f.putContent("crashed", stored(idempotent.StateProcessing), nil, -time.Second, 0)
		f.putContent("held", stored(idempotent.StateUnknown), nil, storage.Forever, 48*time.Hour)
		f.putContent("queued", stored(idempotent.StateQueued), nil, -time.Second, time.Hour)
		lookalike := record.Content{State: idempotent.StateUnknown}
		lookalike.Steps = map[string]record.Step{"s": {Value: fmt.Appendf(nil, `{"a":"\u0000%s","request":true}`, strings.Repeat("x", 5000))}}
		f.putContent("no-request", lookalike, nil, 0, 0)
		must(admin.Sweep(f.Context(), f.store, nil))

		f.want(in(admin.Resuming), "*:backing-off *:crashed ")
		f.want(in(idempotent.StateUnknown), "*:held *:no-request ")
		f.want(in(idempotent.StateQueued), "*:queued ")
		f.want(admin.Filter{Cause: idempotent.KeyDigest(record.ErrLapsed.Error())}, "*:crashed ")
		for _, unresolved := range []bool{true, false} {
			s := must(admin.Stats(f.Context(), f.store, admin.CountQuery{Unresolved: unresolved}))[0]
			if s.Unknown != 2 || s.Resuming != 2 || s.Queued != 1 || s.BacklogSeconds < 3599 || s.BacklogSeconds > 7200 {
				f.Errorf("counted %+v", s)
			}
		}
		erased := must(admin.Erase(f.Context(), f.store, admin.Erasure{Scope: "*"}))
		if want := []admin.Erased{{Scope: "*", Unknown: 4, Queued: 1}}; !slices.Equal(erased, want) {
			f.Errorf("erased %+v, want %+v", erased, want)
		}
		must(admin.Erase(f.Context(), f.store, admin.Erasure{Scope: "*", Unknown: true}))
		store, _ := f.store.(storage.ResumeStore)
		if f.want(admin.Filter{}, ""); must(store.Queued(f.Context(), []string{"pay"}, 10)) != 0 {
			f.Error("an erased request is still in the backlog")
		}
	})
}

func TestSealedErrorsAreGroupedOnlyWithTheirKey(t *testing.T) {
	onEveryStore(t, func(f fixture) {
		sealing := idempotent.WithSealing(make([]byte, 32))
		var cause error
		m := testmethod.Leased(f.T, f.store, testmethod.Op{Name: "pay"}, func(context.Context) (string, error) { return "", cause }, sealing)
		for i := range 4 {
			if cause = fmt.Errorf("dial tcp 10.0.0.%d:443: connection refused", i); i == 3 {
				cause = errors.New("timeout after 30s")
			}
			m.Want(fmt.Sprint(i), "outcome-unknown")
		}
		if g := must(admin.Causes(f.Context(), f.store, admin.Filter{})); len(g) != 1 || g[0].CauseID != "" || g[0].Cause != "(sealed)" {
			f.Errorf("without the key: %+v", g)
		}
		g := must(admin.Causes(f.Context(), f.store, admin.Filter{}, sealing))
		if len(g) != 2 || g[0].Records != 3 || g[1].Cause != "timeout after <duration>" || g[1].Attempts != 1 {
			f.Fatalf("with the key: %+v", g)
		}
		f.want(admin.Filter{Cause: g[0].CauseID}, "")
	})
}

func TestHeldRequestRunsWhenResumed(t *testing.T) {
	onEveryStore(t, func(f fixture) {
		var runs atomic.Int64
		m := testmethod.Leased(f.T, f.store, testmethod.Op{Name: "pay", Background: background.New, Resume: true}, func(context.Context) (string, error) {
			if runs.Add(1) < 3 {
				return "", errors.New("the line went dead")
			}
			return "paid", nil
		}, idempotent.WithMaxResumes(1), idempotent.WithLease(2*time.Second))
		check(f.T, m.Start())
		_, _ = m.Try(f.Context(), "k")
		var held []admin.Entry
		testserver.Eventually(f.T, "a hold", func() bool { held = f.entries(in(idempotent.StateUnknown)); return len(held) == 1 })
		if e := held[0]; e.Attempts != 2 || e.Error != "the line went dead" {
			f.Errorf("held as %+v", e)
		}
		if r := must(admin.Show(f.Context(), f.store, held[0].ID())); r.Body != nil || !r.HasRequest {
			f.Errorf("shown as %+v", r)
		}
		must(admin.Resume(f.Context(), f.store, held, false))
		testserver.Eventually(f.T, "an answer", func() bool { return len(f.entries(in(idempotent.StateCompleted))) == 1 })
		if _, err := admin.Resume(f.Context(), f.store, held, false); !errors.Is(err, admin.ErrChanged) || runs.Load() != 3 {
			f.Errorf("%d runs, and resuming again gave %v", runs.Load(), err)
		}
	})
}
