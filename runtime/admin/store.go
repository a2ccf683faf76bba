// Package admin is what an operator does to a store: count, list, show, settle,
// sweep and erase records. The idemctl command is built on it.
//
// Nothing here asks an authorizer, and entries hold keys in clear.
package admin

import (
	"context"
	"iter"
	"time"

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
	Unresolved bool   // only processing, unknown and partial records are wanted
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

// An Entry is a record without its content.
type Entry struct {
	Scope     string `json:"scope"`
	Key       string `json:"key"`
	Operation string `json:"operation"`
	// State is by the store's clock: unknown once a lease has lapsed, and
	// [Expired] once retention has ended. It may also be [Partial].
	State    idempotent.State `json:"state"`
	Label    string           `json:"label"`
	Status   int              `json:"status"` // of the answer, or of the success to come
	Revision int64            `json:"-"`

	CreatedAt time.Time     `json:"created_at"` // the first attempt
	UpdatedAt time.Time     `json:"updated_at"` // the last claim, step or answer
	ExpiresAt time.Time     `json:"expires_at"` // the end of the lease, or of retention
	Age       time.Duration `json:"-"`          // since UpdatedAt
}

// Expired is the state of a record that counts as absent, and awaits the sweeper.
const Expired idempotent.State = "expired"

// Partial is the state of a call that stopped after some of its steps, and that
// no retry has finished. It is stored as retryable, and never expires.
const Partial idempotent.State = "partial"

// NewEntry describes the record of v, which must have one. It is for stores.
func NewEntry(id idempotent.ID, v idempotent.View) Entry {
	r, state := v.Record, v.State()
	if state == idempotent.StateAbsent {
		state = Expired
	} else if r.Partial() {
		state = Partial
	}
	return Entry{
		Scope: id.Scope, Key: id.Key, Operation: r.Operation, State: state, Label: r.Label, Status: r.Status, Revision: r.Revision,
		CreatedAt: r.CreatedAt.UTC(), UpdatedAt: r.UpdatedAt.UTC(), ExpiresAt: r.ExpiresAt.UTC(), Age: v.Now.Sub(r.UpdatedAt),
	}
}

// ID names the entry's record.
func (e Entry) ID() idempotent.ID { return idempotent.ID{Scope: e.Scope, Key: e.Key} }
