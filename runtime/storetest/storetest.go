// Package storetest checks that a store keeps the runtime's guarantees. It runs
// real wrappers on the store and counts their effects.
//
// Each test works in a scope of its own, so the store need not be empty.
package storetest

import (
	"context"
	"slices"
	"testing"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Run checks what every store must do, leased methods included, and what a
// [storage.ResumeStore] must if it is one.
func Run(t *testing.T, store idempotent.Store) {
	tests := slices.Concat(contractTests, leasedTests, faultTests, recoveryTests, stepTests, sharingTests)
	if _, ok := store.(storage.ResumeStore); ok {
		tests = append(tests, resumeTests...)
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) { tt.run(newEnv(t, store)) })
	}
}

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
}

// RunTx is [Run], and also checks transactional methods and committing steps.
func RunTx[TX any](t *testing.T, db Database[TX]) {
	Run(t, db.Store)
	tests := slices.Concat(txTests[TX](), txStepTests[TX](), sharingTxTests[TX]())
	if _, ok := db.Store.(storage.ResumeStore); ok {
		tests = append(tests, resumeTxTests[TX]()...)
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) { tt.run(&txEnv[TX]{newEnv(t, db.Store), db}) })
	}
}

type test[E any] struct {
	name string
	run  func(E)
}
