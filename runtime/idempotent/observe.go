package idempotent

import (
	"context"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/record"
)

// An Outcome is how one call ended. Each call has exactly one.
//
// After [OutcomeUniqueConflict], a transactional method's writes were rolled back, and no
// harm is done. A leased method ran for longer than its lease, and its key was taken over
// or settled, so check whether its effect happened twice.
type Outcome string

// The outcomes.
const (
	OutcomeExecuted       Outcome = "executed"        // the method ran and succeeded
	OutcomeFailed         Outcome = "failed"          // it ran and returned a final error
	OutcomeError          Outcome = "error"           // it ran and returned an error, and a retry may run it again
	OutcomeReplayed       Outcome = "replayed"        // the stored answer was returned
	OutcomeMismatch       Outcome = "mismatch"        // key-reused
	OutcomeInProgress     Outcome = "in_progress"     // in-progress
	OutcomeAccepted       Outcome = "accepted"        // async=true: the request is stored, by this call or an earlier one
	OutcomeUniqueConflict Outcome = "unique_conflict" // it ran, but another's record was stored first
	OutcomeUnknown        Outcome = "unknown"         // outcome-unknown
	OutcomeHeld           Outcome = "held"            // the last attempt at a stored request failed, and it now waits for a person
	OutcomeUnavailable    Outcome = "unavailable"     // the store failed, a record could not be opened, or the wrapper is shut down
	OutcomeRejected       Outcome = "rejected"        // refused before the claim
)

// An Event describes a call that has ended. It holds no key, scope or content.
type Event struct {
	Outcome   Outcome
	Duration  time.Duration
	Code      string // of the Problem that was returned, if any
	KeyDigest string // as in log lines; empty if there was no valid key
	// TxUnused reports that a method with tx= succeeded without using its
	// transaction, so that whatever it wrote is not protected.
	TxUnused bool
}

// An Observer is told when a call to an operation starts. It returns the context
// for the call, and the function to tell when the call ends. Look-ups are not calls.
type Observer func(ctx context.Context, operation string) (context.Context, func(Event))

// WithObserver sets the observer. Package otelidem has one for OpenTelemetry.
func WithObserver(o Observer) Option {
	return func(c *settings) error {
		c.Observe = o
		return require(o != nil, "WithObserver: the observer is nil")
	}
}

// KeyDigest returns what log lines and spans show in place of a key, which can
// be a secret: the first 12 hexadecimal digits of its SHA-256.
func KeyDigest(key string) string { return record.KeyDigest(key) }
