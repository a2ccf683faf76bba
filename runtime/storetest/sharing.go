package storetest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/batch"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/storage"
)

// These tests have many calls at once, which a store may serve together.

var sharingTests = []test[*env]{{"ManyKeysAtOnceEachRunOnce", manyKeysAtOnceEachRunOnce}}

func sharingTxTests[TX any]() []test[*txEnv[TX]] {
	return []test[*txEnv[TX]]{
		{"TxManyKeysAtOnceEachEndAsAlone", txManyKeysAtOnceEachEndAsAlone[TX]},
		{"TxBatchIsLikeSingleCalls", txBatchIsLikeSingleCalls[TX]},
		{"TxBatchSharesTransactions", txBatchSharesTransactions[TX]},
	}
}

const crowd = 96

func manyKeysAtOnceEachRunOnce(e *env) {
	methods := []*method{e.leased(e.store, operation{}, nil), e.leased(e.store, operation{}, nil)}
	answers := make([][2]answer, crowd)
	for round := range 2 {
		var wg sync.WaitGroup
		for i := range 2 * crowd {
			wg.Go(func() {
				a := &answers[i/2][i%2]
				earlier := *a
				a.Result, a.err = methods[i%2].Call(context.Background(), strconv.Itoa(i/2), request{i / 2})
				if round == 1 && (a.err != nil || !a.Replayed || earlier.err == nil && earlier.Value != a.Value) {
					e.Errorf("key %d got %+v, and then %+v", i/2, earlier, *a)
				}
			})
		}
		wg.Wait()
		for i := 0; round == 0 && i < crowd; i++ {
			e.wantOneAnswer(answers[i][:])
		}
	}
	e.wantRuns(crowd)
}

// An item's Ends says how its method ends. The method empties it, as a method may.
type item struct {
	ID   string
	Ends []string
}

var endings = map[string]error{
	"succeeds": nil, "declines": errDeclined, "keeps": idempotent.KeepWrites(errDeclined),
	"fails": errors.New("fault"), "panics": errors.New("unreachable"),
}

func (e *txEnv[TX]) itemMethod(hooks *atomic.Int64, seen func(TX)) *gen.Method[item, string] {
	w := e.wrapper(e.db.Store, nil)
	op := gen.Operation[item, string]{Name: e.name, Scopes: e.scoped(operation{}).Scopes, KeyField: "ID", Isolation: sql.LevelReadCommitted}
	m := gen.Transactional(w, e.db.Store, op, func(ctx context.Context, tx TX, req item) (string, error) {
		end := req.Ends[0]
		req.Ends[0] = ""
		seen(tx)
		idempotent.AfterCommit(ctx, func(context.Context) { hooks.Add(1) })
		if err := e.db.Write(ctx, tx, e.id.Scope); err != nil || end == "panics" {
			panic(err)
		}
		return req.ID + " " + end, endings[end]
	})
	e.must(w.Start())
	return m
}

// A ledger is what calls made one after another would answer and write.
type ledger struct {
	stored map[string]string
	rows   int
}

func (l *ledger) check(id, end string, got idempotent.BatchResult[string]) error {
	earlier, replayed := l.stored[id]
	want := map[string]error{"declines": errDeclined, "keeps": errDeclined}[end]
	if replayed && earlier != end {
		want, replayed = idempotent.ErrKeyReused, false
	} else if !replayed && (want != nil || end == "succeeds") {
		if l.stored[id] = end; end != "declines" {
			l.rows++
		}
	}
	right := got.Err != nil && !idempotent.IsFinal(got.Err)
	if want != nil {
		right = errors.Is(got.Err, want)
	} else if end == "succeeds" {
		right = got.Err == nil && got.Value == id+" "+end
	}
	if !right || got.Replayed != replayed {
		return fmt.Errorf("key %s, which %s, got %+v", id, end, got)
	}
	return nil
}

func randomEnd(r *rand.Rand) string {
	return []string{"declines", "keeps", "fails", "panics", "succeeds"}[min(r.IntN(24), 4)]
}

func txManyKeysAtOnceEachEndAsAlone[TX any](e *txEnv[TX]) {
	var hooks atomic.Int64
	m, r, l := e.itemMethod(&hooks, func(TX) {}), rand.New(rand.NewPCG(1, 1)), ledger{stored: map[string]string{}}
	ends, results := make([]string, crowd), make([]idempotent.BatchResult[string], crowd)
	for i := range ends {
		ends[i] = randomEnd(r)
	}
	for range 2 {
		var wg sync.WaitGroup
		for i, end := range ends {
			wg.Go(func() {
				res, err := m.Call(context.Background(), "", item{strconv.Itoa(i), []string{end}})
				results[i] = idempotent.BatchResult[string]{Value: res.Value, Replayed: res.Replayed, Err: err}
			})
		}
		wg.Wait()
		for i, end := range ends {
			e.must(l.check(strconv.Itoa(i), end, results[i]))
		}
	}
	e.wantEffects(l.rows, &hooks)
}

func (e *txEnv[TX]) wantEffects(want int, hooks *atomic.Int64) {
	e.Helper()
	if e.wantRows(want); hooks.Load() != int64(want) {
		e.Fatalf("AfterCommit ran %d times, want %d", hooks.Load(), want)
	}
}

func txBatchIsLikeSingleCalls[TX any](e *txEnv[TX]) {
	var hooks atomic.Int64
	m, r, l := e.itemMethod(&hooks, func(TX) {}), rand.New(rand.NewPCG(2, 2)), ledger{stored: map[string]string{}}
	for _, size := range []int{0, 1, 3, 150, 70} {
		items, ends := make([]item, size), make([]string, size)
		for i := range items {
			ends[i] = randomEnd(r)
			items[i] = item{strconv.Itoa(r.IntN(200)), []string{ends[i]}}
		}
		results := batch.Call(e.Context(), m, items)
		if len(results) != size {
			e.Fatalf("%d results for %d requests", len(results), size)
		}
		for i, got := range results {
			e.must(l.check(items[i].ID, ends[i], got))
		}
		e.wantEffects(l.rows, &hooks)
	}
}

func txBatchSharesTransactions[TX any](e *txEnv[TX]) {
	var hooks atomic.Int64
	first := true
	m := e.itemMethod(&hooks, func(TX) {
		if _, shares := e.db.Store.(storage.BatchStore[TX]); first && shares {
			e.id.Key = "last"
			e.wantState(idempotent.StateProcessing)
		}
		first = false
	})
	for _, got := range batch.Call(e.Context(), m, []item{{"first", []string{"succeeds"}}, {"", nil}, {"last", []string{"succeeds"}}}) {
		if got.Err != nil && !errors.Is(got.Err, idempotent.ErrKeyMissing) {
			e.Fatal(got.Err)
		}
	}
	e.wantEffects(2, &hooks)
}
