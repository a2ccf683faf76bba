package idempotent

import (
	"time"

	"github.com/idemgen/idemgen/runtime/internal/answer"
)

// A Result is the answer to a direct call.
type Result[T any] struct {
	// Value is decoded from the stored JSON even the first time, so that every
	// caller sees the same.
	Value T
	// Replayed reports that the answer, be it a value or a final error, was
	// stored by an earlier call.
	Replayed bool
}

// A BatchResult is the answer to one request of a generated batch call: what the
// direct call would have returned for it.
//
// Warning: In a batch, the method may start up to three times for one request. Its
// database writes commit once, but any other effect would repeat. Put such effects in
// [AfterCommit] or an outbox.
//
// Requests share a transaction if they are next to each other in the batch and have the
// same scope. The isolation level must be read committed, so that each sees what it would
// see alone: on MySQL, add isolation=read-committed. On SQLite, the level does not
// matter. One transaction takes up to 64 requests, for up to a quarter of a second. If a
// batch mixes scopes, sort it by scope so that more requests can share.
//
// When a request fails:
//
//  1. The wrapper rolls the transaction back.
//  2. It runs the earlier requests of that transaction again, from copies.
//  3. It runs the failed request alone.
//
// So a batch with many failures is slower than single calls. Sharing has these other
// effects:
//
//   - The requests share the transaction's state: its locks and temporary tables. On
//     PostgreSQL, they also share now() and SET LOCAL. The database checks deferred
//     constraints once, at the commit. WithTxContext runs before each request.
//   - Two batches can deadlock where single calls would not. The database ends one of
//     them, and its requests run again. PostgreSQL first waits for deadlock_timeout. To
//     avoid deadlocks, sort each batch by the row that each request locks.
//   - A stored procedure must not commit. On MySQL, that also leaves the other requests'
//     keys unknown.
//
// If you cancel ctx or call Shutdown, the remaining requests get an error that is not
// final. You can send them again.
//
// A request gets its own transaction, like a single call, in these cases:
//
//   - The requests next to it are in other scopes.
//   - Its key is repeated in the batch, or is still running elsewhere.
//   - It has no key, or it cannot be copied, for example because it has an unexported
//     field. The requests near it also run alone.
//   - The batch is called inside another wrapped method.
//   - The method has async=true.
//   - The store is not a BatchStore.
//
// After one timeout of a database, the batch's other requests for it get that error at
// once.
type BatchResult[T any] struct {
	Value    T
	Replayed bool
	Err      error // a [*Problem]; see [IsFinal]
}

// A Status is where a key stands, as a generated Lookup method reports it.
type Status[T any] struct {
	// State is [StateRetryable] only if some steps are finished. A key whose
	// attempt had no effect at all is [StateAbsent].
	State State
	// Value is the result, if State is [StateCompleted] and Err is nil. A failed
	// [Response] is here too.
	Value T
	// Err is what a retry would return if State is [StateFailed], or
	// [ErrResponseNotStored] for a completed call whose result was not kept.
	Err error

	// The times are zero when there is no record, as for a running transactional call.
	CreatedAt time.Time
	UpdatedAt time.Time
	ExpiresAt time.Time // the end of retention; zero until there is one
}

// NoResult is the result type of a method that returns only an error.
type NoResult = answer.NoResult

// A Response is the result of a wrapped plain HTTP handler. It is sent as it is,
// and its status decides the outcome, as a [Problem]'s does. Its fields are:
//
//	Status     int
//	Body       []byte
//	Unused     bool // no handler ran, so nothing is stored and the key stays free
//	RealStatus int  // if not zero, it decides the outcome in place of Status
type Response = answer.Response

// A Verdict is what a reconcile= method found out about an attempt whose
// outcome is unknown.
type Verdict int

// The verdicts.
const (
	StillUnknown Verdict = iota // the record stays as it is
	Done                        // the returned result, or final error, is stored as the outcome
	NotDone                     // the method runs again
)
