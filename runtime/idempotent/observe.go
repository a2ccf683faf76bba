package idempotent

import (
	"context"
	"time"
)

// An Outcome is how one call ended. Each call has exactly one.
type Outcome string

// The outcomes.
const (
	OutcomeExecuted       Outcome = "executed"        // the method ran and succeeded
	OutcomeFailed         Outcome = "failed"          // it ran and returned a final error
	OutcomeError          Outcome = "error"           // it ran and returned an error, and a retry may run it again
	OutcomeReplayed       Outcome = "replayed"        // the stored answer was returned
	OutcomeMismatch       Outcome = "mismatch"        // key-reused
	OutcomeInProgress     Outcome = "in_progress"     // in-progress
	OutcomeUniqueConflict Outcome = "unique_conflict" // it ran, but another's record was stored first
	OutcomeUnknown        Outcome = "unknown"         // outcome-unknown
	OutcomeUnavailable    Outcome = "unavailable"     // the store failed, or the wrapper is shut down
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
	return func(c *config) error {
		c.observer = o
		return require(o != nil, "WithObserver: the observer is nil")
	}
}

// watch runs serve as a new call, and tells the log and the observer of it.
func (op *operation) watch(ctx context.Context, serve func(context.Context, *call) reply) (r reply) {
	c := &call{op: op}
	if op.observer != nil {
		var done func(Event)
		ctx, done = op.observer(ctx, op.name)
		start := time.Now()
		defer func() {
			e := Event{Outcome: c.outcome(r), Duration: time.Since(start), TxUnused: c.txUnused}
			if r.problem != nil {
				e.Code = r.problem.Code
			}
			if c.admitted && c.id.Key != "" {
				e.KeyDigest = KeyDigest(c.id.Key)
			}
			done(e)
		}()
	}
	r = serve(ctx, c)
	c.reportAnswer(ctx, r.problem)
	return r
}

func (c *call) outcome(r reply) Outcome {
	switch p := r.problem; {
	case !c.admitted:
		return OutcomeRejected
	case c.outrun:
		return OutcomeUniqueConflict
	case r.replayed:
		return OutcomeReplayed
	case r.outcome != "":
		return r.outcome
	case p == nil: // the goroutine is exiting
		return OutcomeError
	case p == errKeyReused:
		return OutcomeMismatch
	case p == errInProgress:
		return OutcomeInProgress
	case p.Code == errOutcomeUnknown.Code:
		return OutcomeUnknown
	case p.Code == errUnavailable.Code:
		return OutcomeUnavailable
	}
	return OutcomeError
}
