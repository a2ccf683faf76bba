// Package storetest checks that a store keeps the runtime's guarantees. It runs
// real wrappers on the store and counts their effects.
//
// Each test works in a scope of its own, so the store need not be empty.
package storetest

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Run checks what every store must do, leased methods included, and what a
// [storage.ResumeStore] must if it is one.
func Run(t *testing.T, store idempotent.Store) { storeSuite(store, false).run(t) }

// A Database is a transactional store with a table for test effects.
type Database[TX any] struct {
	Store idempotent.TxStore[TX]
	// Write adds one row for name through tx.
	Write func(ctx context.Context, tx TX, name string) error
	// Count returns the number of committed rows for name.
	Count func(ctx context.Context, name string) (int, error)

	// Reopen returns a second store on the same database, which reaches the server at
	// host:port through the address relay("host:port"). A test stops that relay, to
	// check that the server frees the keys of a frozen process soon after
	// [storage.TxOptions.Timeout].
	Reopen func(t *testing.T, relay func(addr string) string) idempotent.TxStore[TX]
	// WhyNoReopen skips that test, for a store that cannot take a key from a frozen
	// process, and says why. One of the two must be set.
	WhyNoReopen string

	// WireOnly runs only the tests that depend on how statements reach the server. It is
	// for another query mode, DSN or pooler of a store that also gets a full run.
	WireOnly bool
}

// RunTx is [Run], and also checks transactional methods and committing steps.
func RunTx[TX any](t *testing.T, db Database[TX]) {
	s := storeSuite(db.Store, db.WireOnly)
	newTxEnv := func(t *testing.T) *txEnv[TX] { return &txEnv[TX]{newEnv(t, db.Store), db} }
	s.inTurn = append(s.inTurn, bind(newTxEnv, txTests[TX](), txStepTests[TX](), sharingTxTests[TX]())...)
	if _, ok := db.Store.(storage.ResumeStore); ok {
		s.inTurn = append(s.inTurn, bind(newTxEnv, resumeTxTests[TX]())...)
	}
	s.together = append(s.together, bind(newTxEnv, frozenTests[TX]())...)
	s.run(t)
}

type test[E any] struct {
	name string
	run  func(E)
}

// A suite has tests that keep the store busy or sweep it, which run in turn, and tests
// that mostly wait for a timer, which then run together on the quiet store.
type suite struct{ inTurn, together []test[*testing.T] }

func storeSuite(store idempotent.Store, wireOnly bool) suite {
	inTurn := slices.Concat(contractTests, leasedTests, sharingTests)
	var together []test[*env]
	_, resumes := store.(storage.ResumeStore)
	if resumes {
		inTurn = append(inTurn, resumeTests...)
	}
	if !wireOnly {
		inTurn = slices.Concat(inTurn, faultTests, recoveryTests, stepTests)
		together = append(together, renewalTests...)
		if resumes {
			together = append(together, backOffTests...)
		}
	}
	onStore := func(t *testing.T) *env { return newEnv(t, store) }
	return suite{bind(onStore, inTurn), bind(onStore, together)}
}

// bind gives each test an environment of its own.
func bind[E any](environment func(*testing.T) E, lists ...[]test[E]) (bound []test[*testing.T]) {
	for _, tt := range slices.Concat(lists...) {
		bound = append(bound, test[*testing.T]{tt.name, func(t *testing.T) { tt.run(environment(t)) }})
	}
	return bound
}

func (s suite) run(t *testing.T) {
	for _, tt := range s.inTurn {
		t.Run(tt.name, tt.run)
	}
	// Not t.Parallel: the tests would start after Run has returned, when its caller may
	// have closed the store.
	var wg sync.WaitGroup
	for _, tt := range s.together {
		wg.Go(func() { t.Run(tt.name, tt.run) })
	}
	wg.Wait()
}
