// Package storetest checks that a store keeps the runtime's guarantees. It runs
// real wrappers on the store and counts their effects.
//
// Each test works in a scope of its own, so the store need not be empty.
package storetest

import (
	"context"
	"testing"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// Run checks what every store must do, leased methods included.
func Run(t *testing.T, store idempotent.Store) {
	for _, group := range [][]test[*env]{contractTests, leasedTests, faultTests, recoveryTests, stepTests} {
		for _, tt := range group {
			t.Run(tt.name, func(t *testing.T) { tt.run(newEnv(t, store)) })
		}
	}
}

// A Database is a transactional store with a table for test effects.
type Database[TX any] struct {
	Store idempotent.TxStore[TX]
	// Write adds one row for name through tx.
	Write func(ctx context.Context, tx TX, name string) error
	// Count returns the number of committed rows for name.
	Count func(ctx context.Context, name string) (int, error)
}

// RunTx is [Run], and also checks transactional methods and committing steps.
func RunTx[TX any](t *testing.T, db Database[TX]) {
	Run(t, db.Store)
	for _, tt := range append(txTests[TX](), txStepTests[TX]()...) {
		t.Run(tt.name, func(t *testing.T) { tt.run(&txEnv[TX]{newEnv(t, db.Store), db}) })
	}
}

type test[E any] struct {
	name string
	run  func(E)
}
