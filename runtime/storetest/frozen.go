package storetest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/storage"
)

const (
	frozenTimeout = time.Second
	// frozenSlack is how long after its timeout a frozen owner may still have its key.
	frozenSlack = 10 * time.Second
)

var errKeyKept = errors.New("a frozen process kept its key; the server must end a transaction " +
	"that has been idle for longer than TxOptions.Timeout, because a stopped process runs no timer")

func frozenTests[TX any]() []test[*txEnv[TX]] {
	return []test[*txEnv[TX]]{{"TxFrozenOwnerLosesItsKey", txFrozenOwnerLosesItsKey[TX]}}
}

func txFrozenOwnerLosesItsKey[TX any](e *txEnv[TX]) {
	switch {
	case e.db.Reopen != nil:
		e.must(e.outlastFrozenOwner())
	case e.db.WhyNoReopen != "":
		e.Skip(e.db.WhyNoReopen)
	default:
		e.Fatal("set Database.Reopen, so that this test can freeze a process; if the store has no server, set Database.WhyNoReopen")
	}
}

// outlastFrozenOwner returns [errKeyKept] if a retry cannot take over in time.
func (e *txEnv[TX]) outlastFrozenOwner() error {
	r := &relay{env: e.env}
	commits := e.claimAndWrite(e.db.Reopen(e.T, r.to))
	if !r.used.Load() {
		e.Fatal("the store from Database.Reopen does not connect to the address that relay returned")
	}
	thaw := r.freeze()
	defer thaw()
	deadline := time.Now().Add(frozenTimeout + frozenSlack)
	m, runs := e.transactional(operation{}, succeed), map[string]int64{}
	for e.id.Key = range commits {
		a := e.call(m)
		for ; a.err != nil; a = e.call(m) {
			if time.Now().After(deadline) {
				return fmt.Errorf("%w. %v after a timeout of %v, a retry got: %w", errKeyKept, frozenSlack, frozenTimeout, a.err)
			}
			time.Sleep(50 * time.Millisecond)
		}
		runs[e.id.Key] = e.runs.Load()
		e.wantFresh(a, runs[e.id.Key])
	}
	thaw()
	for e.id.Key = range commits {
		if commits[e.id.Key]() == nil {
			e.Errorf("the owner from %s committed after it had lost its key", e.id.Key)
		}
		e.wantReplay(e.call(m), runs[e.id.Key])
	}
	e.wantRows(len(commits))
	return nil
}

// claimAndWrite takes one key in each way that store has, and writes a row in each
// transaction. It returns their commits, by key.
func (e *txEnv[TX]) claimAndWrite(store idempotent.TxStore[TX]) map[string]func() error {
	ctx, o := e.Context(), storage.TxOptions{Timeout: frozenTimeout}
	_, err := store.Get(ctx, e.id) // so that a store's first checks do not use up the timeout
	e.must(err)
	commits := map[string]func() error{}
	hold := func(key string, tx storage.Tx[TX], err error) {
		if e.must(err); tx == nil {
			e.Fatalf("%s refused a free key", key)
		}
		done := false
		e.Cleanup(func() {
			if !done {
				_ = tx.Rollback(context.Background()) // the test has failed already
			}
		})
		e.must(e.db.Write(ctx, tx.Handle(), e.id.Scope))
		commits[key] = func() error {
			done = true
			return tx.Commit(ctx, new(e.writeOf(key, storage.StateCompleted, 0, time.Hour)))
		}
	}
	tx, _, err := store.Claim(ctx, e.writeOf("Claim", storage.StateProcessing, 0, time.Minute), o)
	hold("Claim", tx, err)
	if batches, ok := store.(storage.BatchStore[TX]); ok {
		tx, _, err := batches.ClaimAll(ctx, []storage.Write{e.writeOf("ClaimAll", storage.StateProcessing, 0, time.Minute)}, o)
		hold("ClaimAll", tx, err)
	}
	return commits
}
