// Package admin is what an operator does to a store: count, list, group, show, settle,
// resume, sweep and erase records. The idemctl command is built on it.
//
// Nothing here asks an authorizer, and entries hold keys in clear.
package admin

import (
	"context"
	"iter"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// A Store is an [idempotent.Store] that can be searched. All of idemgen's are.
type Store interface {
	idempotent.Store

	// Scan yields each record that q selects once, expired or not, in the order
	// of [Compare], and ends after an error. The caller may write to the store
	// meanwhile; a record that changes may be yielded as it was before.
	Scan(ctx context.Context, q Query) iter.Seq2[Entry, error]

	// Delete removes each entry's record if it still has that revision, and
	// returns how many went.
	Delete(ctx context.Context, entries []Entry) (int, error)
}

// A Query is the part of a [Filter] that a store can answer from an index.
type Query struct {
	After idempotent.ID // only later records
	// The rest are hints, which a store may ignore.
	Scope      string // if set, no other scope is wanted
	Unresolved bool   // only records in the states of [Unresolved] are wanted
}

// A Counter is a [Store] that can count faster than it can scan.
type Counter interface {
	// Count returns counts in any order. One operation and state may appear twice.
	Count(ctx context.Context, q CountQuery) ([]Count, error)
}

// A TransactionLister is a [Store] that can see the running transactional calls
// of every process.
type TransactionLister interface {
	Transactions(ctx context.Context) ([]Transaction, error)
}
