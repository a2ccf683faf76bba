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
