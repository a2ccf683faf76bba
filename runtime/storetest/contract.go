package storetest

import (
	"bytes"
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

var contractTests = []test[*env]{
	{"RecordComesBackWhole", recordComesBackWhole},
	{"SwapNeedsTheCurrentRevision", swapNeedsTheCurrentRevision},
	{"RacingSwapsHaveOneWinner", racingSwapsHaveOneWinner},
	{"IDsAreComparedExactly", idsAreComparedExactly},
	{"RenewIsForTheOwnerOnly", renewIsForTheOwnerOnly},
	{"SweepTakesOnlyFinishedExpiredRecords", sweepTakesOnlyFinishedExpiredRecords},
}

func (e *env) write(state idempotent.State, expect, revision int64, ttl time.Duration) idempotent.Write {
	return idempotent.Write{ID: e.id, Expect: expect, TTL: ttl, Record: idempotent.Record{
		State: state, Operation: "test", Hash: []byte{1}, Revision: revision, Owner: 7,
	}}
}

func recordComesBackWhole(e *env) {
	everyByte := make([]byte, 1<<20)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	want := idempotent.Record{
		State: idempotent.StateCompleted, Operation: "a/b.T.M", Hash: everyByte[:33], Revision: 1<<63 - 1, Owner: 1<<63 - 2,
		Label: `é'"; --`, Status: 201, Body: everyByte, Detail: everyByte[:300], CreatedAt: time.UnixMilli(1_700_000_000_123),
	}
	written, ok := e.swap(idempotent.Write{ID: e.id, Record: want, TTL: time.Hour})
	for _, v := range []idempotent.View{written, e.view()} {
		got := v.Record
		same := ok && got.State == want.State && got.Operation == want.Operation && got.Revision == want.Revision &&
			got.Owner == want.Owner && got.Label == want.Label && got.Status == want.Status && got.CreatedAt.Equal(want.CreatedAt) &&
			bytes.Equal(got.Hash, want.Hash) && bytes.Equal(got.Body, want.Body) && bytes.Equal(got.Detail, want.Detail)
		if !same {
			e.Fatalf("applied: %v; the record changed: %.200v", ok, got)
		}
		if ttl := got.ExpiresAt.Sub(got.UpdatedAt).Round(time.Minute); ttl != time.Hour || v.Now.Before(got.UpdatedAt) {
			e.Fatalf("updated %v, expires %v, now %v", got.UpdatedAt, got.ExpiresAt, v.Now)
		}
	}
}

func swapNeedsTheCurrentRevision(e *env) {
	// Too large for a float64 to tell apart.
	const first, second = 1 << 60, 1<<60 + 1
	for i, step := range []struct {
		expect, revision int64
		ok               bool
		stored           int64
	}{
		{5, 6, false, 0},
		{0, first, true, first},
		{0, 6, false, first},
		{second, 6, false, first},
		{first, second, true, second},
		{first, 6, false, second},
		{second, second, true, second},
	} {
		view, ok := e.swap(e.write(idempotent.StateCompleted, step.expect, step.revision, time.Hour))
		var stored int64
		if view.Record != nil {
			stored = view.Record.Revision
		}
		if ok != step.ok || stored != step.stored {
			e.Fatalf("swap %d: applied %v, revision %d; want %v, %d", i, ok, stored, step.ok, step.stored)
		}
	}
}

func racingSwapsHaveOneWinner(e *env) {
	var expect int64
	for round := range int64(3) {
		var winners atomic.Int64
		var wg sync.WaitGroup
		for i := range int64(16) {
			wg.Go(func() {
				_, ok, err := e.store.Swap(context.Background(), e.write(idempotent.StateCompleted, expect, 100*(round+1)+i, time.Hour))
				if err != nil {
					e.Error(err)
				} else if ok {
					winners.Add(1)
				}
			})
		}
		wg.Wait()
		if winners.Load() != 1 {
			e.Fatalf("round %d had %d winners", round, winners.Load())
		}
		expect = e.view().Record.Revision
	}
}

func idsAreComparedExactly(e *env) {
	s := e.id.Scope
	for _, id := range []idempotent.ID{
		{Scope: s, Key: "k"}, {Scope: s, Key: "K"}, {Scope: s, Key: "k "}, {Scope: s, Key: "1"}, {Scope: s, Key: "01"}, {Scope: s, Key: `'%_*{x}\`},
		{Scope: s + ":b", Key: "c"}, {Scope: s, Key: "b:c"}, {Scope: s, Key: ":b|c"}, {Scope: s + "k", Key: "k"}, {Scope: s, Key: "kk"},
		{Scope: s + strings.Repeat("s", 998), Key: strings.Repeat("k", 255)},
	} {
		e.id = id
		if _, ok := e.swap(e.write(idempotent.StateCompleted, 0, 1, time.Hour)); !ok {
			e.Fatalf("%q met an earlier record", id)
		}
	}
}

func renewIsForTheOwnerOnly(e *env) {
	renews := func(owner int64) bool {
		ok, err := e.store.Renew(context.Background(), e.id, owner, time.Hour)
		e.must(err)
		return ok
	}
	if renews(7) {
		e.Fatal("renewed an absent record")
	}
	e.swap(e.write(idempotent.StateProcessing, 0, 1, -time.Second))
	if renews(8) || e.view().State() != idempotent.StateUnknown {
		e.Fatal("a stranger renewed the lease")
	}
	if !renews(7) || e.view().State() != idempotent.StateProcessing || e.view().Record.Revision != 1 {
		e.Fatalf("the owner's renewal left %+v", e.view().Record)
	}
	e.swap(e.write(idempotent.StateCompleted, 1, 2, time.Minute))
	if renews(7) {
		e.Fatal("renewed a finished record")
	}
}

func sweepTakesOnlyFinishedExpiredRecords(e *env) {
	cases := []struct {
		state idempotent.State
		ttl   time.Duration
		stays bool
	}{
		{idempotent.StateCompleted, -time.Second, false},
		{idempotent.StateFailed, -time.Second, false},
		{idempotent.StateRetryable, -time.Second, false},
		{idempotent.StateCompleted, time.Hour, true},
		{idempotent.StateProcessing, -time.Second, true},
		{idempotent.StateUnknown, -time.Second, true},
	}
	for i, c := range cases {
		e.id.Key = strconv.Itoa(i)
		e.swap(e.write(c.state, 0, 1, c.ttl))
	}
	e.eventually("the sweep to end", func() bool {
		n, err := e.store.Sweep(context.Background(), 2)
		if e.must(err); n > 2 {
			e.Fatalf("swept %d records with a limit of 2", n)
		}
		return n == 0
	})
	for i, c := range cases {
		e.id.Key = strconv.Itoa(i)
		if stays := e.view().Record != nil; stays != c.stays {
			e.Errorf("%s record with ttl %v: stayed is %v", c.state, c.ttl, stays)
		}
	}
}
