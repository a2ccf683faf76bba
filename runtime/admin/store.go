// Package admin is what an operator does to a store: count, list, group, show, settle,
// resume, sweep and erase records. The idemctl command is built on it.
//
// Nothing here asks an authorizer, and entries hold keys in clear.
package admin

import (
	"context"
	"iter"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A Store is an [idempotent.Store] that can be searched. All of idemgen's are.
type Store interface {
	idempotent.Store

	// Scan yields each record that q selects once, expired or not, in the order
	// of [Compare], and ends after an error. The caller may write to the store
	// meanwhile; a record that changes may be yielded as it was before.
	Scan(ctx context.Context, q Query) iter.Seq2[storage.Item, error]

	// Delete removes each item's record if it still has that revision, and
	// returns how many went.
	Delete(ctx context.Context, items []storage.Item) (int, error)
}

type (
	// A Query is the part of a [Filter] that a store can answer from an index.
	Query = storage.Query
	// A CountQuery says what [Stats] counts.
	CountQuery = storage.CountQuery
	// A Count is the number of an operation's records in one state.
	Count = storage.Count
	// A Transaction is a transactional call that is running.
	Transaction = storage.Transaction
)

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
