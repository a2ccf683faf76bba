package storetest

import (
	"context"
	"database/sql"
	"errors"
	"runtime"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/storage"
)

func txTests[TX any]() []test[*txEnv[TX]] {
	return []test[*txEnv[TX]]{
		{"TxResultIsReplayed", txResultIsReplayed[TX]},
		{"TxDuplicatesCommitOnce", txDuplicatesCommitOnce[TX]},
		{"TxFinalErrorRollsBackAndIsReplayed", txFinalErrorRollsBackAndIsReplayed[TX]},
		{"TxOtherEndsRollBackAndFreeTheKey", txOtherEndsRollBackAndFreeTheKey[TX]},
		{"TxRunningCallIsSeenAndNotDisturbed", txRunningCallIsSeenAndNotDisturbed[TX]},
		{"TxRespectsLeasedRecords", txRespectsLeasedRecords[TX]},
		{"TxRetentionStartsAtCompletion", txRetentionStartsAtCompletion[TX]},
		{"TxLostCommitReplyIsAnsweredFromTheStore", txLostCommitReplyIsAnsweredFromTheStore[TX]},
		{"TxHandleDiesWithTheMethod", txHandleDiesWithTheMethod[TX]},
		{"TxWithoutAKeyCommitsEachTime", txWithoutAKeyCommitsEachTime[TX]},
		{"TxWaitersGetTheResult", txWaitersGetTheResult[TX]},
		{"TxBatchHoldsTheFreeKeys", txBatchHoldsTheFreeKeys[TX]},
		{"TxBatchCommitsAllOrNone", txBatchCommitsAllOrNone[TX]},
	}
}

type txEnv[TX any] struct {
	*env
	db Database[TX]
}

// transactional returns a method that writes one row and then calls body.
func (e *txEnv[TX]) transactional(op operation, body func(context.Context) error) *method {
	return e.onStore(e.db.Store, op, func(ctx context.Context, _ TX) error { return body(ctx) })
}

func (e *txEnv[TX]) onStore(store idempotent.TxStore[TX], op operation, body func(context.Context, TX) error, opts ...idempotent.Option) *method {
	w := e.wrapper(store, opts)
	m := gen.Transactional(w, store, e.scoped(op), func(ctx context.Context, tx TX, _ request) (result, error) {
		r := result{e.runs.Add(1)}
		if err := e.db.Write(ctx, tx, e.id.Scope); err != nil {
			return r, err
		}
		return r, body(ctx, tx)
	})
	e.must(w.Start())
	return m
}

func (e *txEnv[TX]) wantRows(want int) {
	e.Helper()
	got, err := e.db.Count(e.Context(), e.id.Scope)
	if e.must(err); got != want {
		e.Fatalf("%d rows are committed, want %d", got, want)
	}
}

func txResultIsReplayed[TX any](e *txEnv[TX]) {
	resultIsReplayed(e.env, e.transactional(operation{}, succeed))
	e.wantRows(2)
}

func txDuplicatesCommitOnce[TX any](e *txEnv[TX]) {
	for i, level := range []sql.IsolationLevel{sql.LevelDefault, sql.LevelRepeatableRead, sql.LevelSerializable} {
		e.id.Key = level.String()
		a, b := e.transactional(operation{Isolation: level}, succeed), e.transactional(operation{Isolation: level}, succeed)
		e.wantOneAnswer(e.storm(64, a, b))
		e.expire()
		e.wantOneAnswer(e.storm(64, a, b))
		e.wantRows(2*i + 2)
	}
}

func txFinalErrorRollsBackAndIsReplayed[TX any](e *txEnv[TX]) {
	m := e.transactional(operation{}, func(context.Context) error { return errDeclined })
	for _, a := range e.storm(32, m) {
		if !errors.Is(a.err, idempotent.ErrInProgress) {
			e.wantError(a, errDeclined)
		}
	}
	runs := e.runs.Load()
	if a := e.call(m); !errors.Is(a.err, errDeclined) || !a.Replayed {
		e.Fatalf("got %+v, %v", a.Result, a.err)
	}
	e.wantRuns(runs)
	e.wantRows(0)
}

func txOtherEndsRollBackAndFreeTheKey[TX any](e *txEnv[TX]) {
	ends := append([]func(context.Context) error{
		failFirst(idempotent.Retryable(errDeclined)),
		failFirst(&idempotent.Problem{Status: 401}),
		func(ctx context.Context) error { <-ctx.Done(); return nil },
	}, uncertainEnds...)
	for i, end := range ends {
		a := e.call(e.transactional(operation{Timeout: 50 * time.Millisecond}, end))
		if a.err == nil || idempotent.IsFinal(a.err) || errors.Is(a.err, idempotent.ErrOutcomeUnknown) {
			e.Fatalf("end %d: got %v, want an error that invites a retry", i, a.err)
		}
		// A timeout may close the connection, and the server takes a moment to notice.
		e.eventually("the key to be free", func() bool { return e.view().State() == idempotent.StateAbsent })
	}
	exits, exited := e.transactional(operation{}, func(context.Context) error { runtime.Goexit(); return nil }), make(chan struct{})
	go func() {
		defer close(exited)
		e.call(exits)
	}()
	<-exited
	e.wantRows(0)
	e.wantFresh(e.send(e.transactional(operation{}, succeed), 2), int64(len(ends)+2))
	e.wantRows(1)
}

func txRunningCallIsSeenAndNotDisturbed[TX any](e *txEnv[TX]) {
	g := e.gate()
	here, elsewhere := e.transactional(operation{}, g.pass), e.transactional(operation{}, succeed)
	first := e.start(here)
	<-g.reached
	for _, m := range []*method{here, elsewhere, e.leased(e.store, operation{}, nil)} {
		e.wantError(e.call(m), idempotent.ErrInProgress)
		if s, err := m.Lookup(e.Context(), e.id.Key); err != nil || s.State != idempotent.StateProcessing {
			e.Fatalf("look-up: %+v, %v", s, err)
		}
	}
	g.open()
	e.wantFresh(first(), 1)
	e.wantReplay(e.call(e.leased(e.store, operation{}, nil)), 1)
	e.wantRows(1)
}

// A rolling deploy can make a leased method transactional.
func txRespectsLeasedRecords[TX any](e *txEnv[TX]) {
	g := e.gate()
	m := e.transactional(operation{}, succeed)
	first := e.start(e.leased(e.store, operation{}, g.pass))
	<-g.reached
	e.wantError(e.call(m), idempotent.ErrInProgress)
	e.expire()
	e.wantError(e.call(m), idempotent.ErrOutcomeUnknown)
	g.open()
	e.wantFresh(first(), 1)
	e.wantReplay(e.call(m), 1)
	e.wantRows(0)

	e.id.Key = "released"
	e.call(e.leased(e.store, operation{}, failFirst(idempotent.Retryable(errBroken))))
	e.wantError(e.send(m, 2), idempotent.ErrKeyReused)
	e.wantFresh(e.call(m), 3)
	e.wantRows(1)
}

func txRetentionStartsAtCompletion[TX any](e *txEnv[TX]) {
	const slow = 100 * time.Millisecond
	other := e.id
	other.Key = "clock"
	before, _ := e.swap(idempotent.Write{ID: other, Record: e.write(idempotent.StateCompleted, 0, 1, 0).Record, TTL: time.Hour})
	e.wantFresh(e.call(e.transactional(operation{TTL: time.Hour}, func(context.Context) error { time.Sleep(slow); return nil })), 1)
	if gap := e.view().Record.ExpiresAt.Sub(before.Record.ExpiresAt); gap < slow-time.Millisecond {
		e.Fatalf("retention began %v after the call did", gap)
	}
}

// A deaf store commits, and never hears that it did.
type deaf[TX any] struct{ idempotent.TxStore[TX] }

type deafTx[TX any] struct{ idempotent.Tx[TX] }

func (d deaf[TX]) Claim(ctx context.Context, w idempotent.Write, o idempotent.TxOptions) (idempotent.Tx[TX], idempotent.View, error) {
	tx, view, err := d.TxStore.Claim(ctx, w, o)
	if tx != nil {
		tx = deafTx[TX]{tx}
	}
	return tx, view, err
}

func (d deaf[TX]) Begin(ctx context.Context, scope string, o idempotent.TxOptions) (idempotent.Tx[TX], error) {
	tx, err := d.TxStore.Begin(ctx, scope, o)
	return deafTx[TX]{tx}, err
}

func (d deafTx[TX]) Commit(ctx context.Context, w *idempotent.Write) error {
	return errors.Join(d.Tx.Commit(ctx, w), errBroken)
}

func txLostCommitReplyIsAnsweredFromTheStore[TX any](e *txEnv[TX]) {
	m := e.onStore(deaf[TX]{e.db.Store}, operation{}, func(context.Context, TX) error { return nil })
	e.wantFresh(e.call(m), 1)
	e.wantReplay(e.call(m), 1)
	e.wantRows(1)
}

func txHandleDiesWithTheMethod[TX any](e *txEnv[TX]) {
	var kept TX
	e.wantFresh(e.call(e.onStore(e.db.Store, operation{}, func(_ context.Context, tx TX) error {
		kept = tx
		return nil
	})), 1)
	e.id.Key = "next"
	e.wantFresh(e.call(e.transactional(operation{}, func(ctx context.Context) error {
		if e.db.Write(ctx, kept, e.id.Scope) == nil {
			e.Error("the last request's transaction still takes writes")
		}
		return nil
	})), 2)
	e.wantRows(2)
}

func txWithoutAKeyCommitsEachTime[TX any](e *txEnv[TX]) {
	e.id.Key = ""
	m := e.transactional(operation{NoKeyRun: true}, failFirst(errDeclined))
	e.wantError(e.call(m), errDeclined)
	e.wantFresh(e.call(m), 2)
	e.wantFresh(e.call(m), 3)
	e.wantRows(2)
	e.wantState(idempotent.StateAbsent)
}

func txWaitersGetTheResult[TX any](e *txEnv[TX]) {
	g := e.gate()
	op := operation{Wait: time.Minute}
	waitersGetTheResult(e.env, g, e.transactional(op, g.pass), e.transactional(op, g.pass))
	e.wantRows(1)
}

// writeOf returns a write for key, whose revision no other write of the test has.
func (e *txEnv[TX]) writeOf(key string, state storage.State, expect int64, ttl time.Duration) storage.Write {
	w := e.write(state, expect, e.runs.Add(1), 0)
	w.ID.Key, w.TTL, w.Record.Owner = key, ttl, w.Record.Revision
	return w
}

func (e *txEnv[TX]) claimAll(keys ...string) (storage.BatchTx[TX], []storage.View) {
	e.Helper()
	store, ok := e.db.Store.(storage.BatchStore[TX])
	if !ok {
		e.Skip("the store is not a BatchStore")
	}
	claims := make([]storage.Write, len(keys))
	for i, key := range keys {
		claims[i] = e.writeOf(key, storage.StateProcessing, 0, time.Minute)
	}
	tx, views, err := store.ClaimAll(e.Context(), claims, storage.TxOptions{Isolation: sql.LevelReadCommitted, Timeout: time.Minute})
	e.must(err)
	return tx, views
}

func (e *txEnv[TX]) wantStates(want storage.State, keys ...string) {
	e.Helper()
	for _, e.id.Key = range keys {
		e.wantState(want)
	}
}

func txBatchHoldsTheFreeKeys[TX any](e *txEnv[TX]) {
	finished, _ := e.swap(e.writeOf("done", storage.StateCompleted, 0, time.Hour))
	e.swap(e.writeOf("expired", storage.StateCompleted, 0, 0))
	rival, _ := e.claimAll("locked")
	if tx, views := e.claimAll("done", "locked"); tx != nil || views[0].Revision() != finished.Revision() || !views[1].Locked {
		e.Fatalf("with no key free: %v, %+v", tx, views)
	}
	keys := []string{"fresh", "done", "expired", "locked"}
	if _, single := e.db.Store.(storage.SingleWriter); single { // the batch would wait for its rival
		e.must(rival.Rollback(e.Context()))
		keys, rival = keys[:3], nil
	}
	tx, views := e.claimAll(keys...)
	for j, view := range views {
		if view.Free() != (keys[j] == "fresh" || keys[j] == "expired") {
			e.Fatalf("%s: %+v", keys[j], view)
		}
	}
	if rival != nil {
		e.must(rival.Rollback(e.Context()))
	}
	e.wantStates(storage.StateProcessing, "fresh", "expired")
	e.must(e.db.Write(e.Context(), tx.Handle(), e.id.Scope))
	e.must(tx.CommitAll(e.Context(), []storage.Write{
		e.writeOf("fresh", storage.StateCompleted, 0, time.Hour), e.writeOf("expired", storage.StateCompleted, views[2].Revision(), time.Hour),
	}))
	e.wantStates(storage.StateCompleted, "fresh", "done", "expired")
	e.wantStates(storage.StateAbsent, "locked")
	e.wantRows(1)
}

func txBatchCommitsAllOrNone[TX any](e *txEnv[TX]) {
	end := func(how func(storage.BatchTx[TX]) error) error {
		tx, _ := e.claimAll("a", "b")
		e.must(e.db.Write(e.Context(), tx.Handle(), e.id.Scope))
		return how(tx)
	}
	a := e.writeOf("a", storage.StateCompleted, 0, time.Hour)
	e.must(end(func(tx storage.BatchTx[TX]) error { return tx.Rollback(e.Context()) }))
	if end(func(tx storage.BatchTx[TX]) error { return tx.CommitAll(e.Context(), []storage.Write{a}) }) == nil {
		e.Fatal("a held key was committed without its record")
	}
	e.wantStates(storage.StateAbsent, "a", "b")
	e.wantRows(0)

	unused := e.writeOf("b", storage.StateRetryable, 0, 0)
	e.must(end(func(tx storage.BatchTx[TX]) error { return tx.CommitAll(e.Context(), []storage.Write{a, unused}) }))
	e.wantStates(storage.StateCompleted, "a")
	e.wantStates(storage.StateAbsent, "b")
	e.wantRows(1)
}
