package idempotent

import (
	"time"
)

// State returns where the key stands, once the store's clock and locks are
// taken into account: an expired record is absent, and a lapsed lease unknown.
func (v View) State() State {
	s := v.recorded()
	if v.Locked && v.Vacant() {
		return StateProcessing
	}
	return s
}

// Vacant reports whether the record, or the lack of one, lets a new attempt start.
func (v View) Vacant() bool {
	s := v.recorded()
	return s == StateAbsent || s == StateRetryable
}

func (v View) recorded() State {
	switch r := v.Record; {
	case r == nil:
		return StateAbsent
	case v.Now.Before(r.ExpiresAt):
		return r.State
	case r.State == StateCompleted, r.State == StateFailed, r.State == StateRetryable:
		return StateAbsent
	}
	return StateUnknown
}

// revision is the value that a write over this view must expect.
func (v View) revision() int64 {
	if v.Record == nil {
		return 0
	}
	return v.Record.Revision
}

// An action is what a request does about the view that it found.
type action int

const (
	actRun action = iota
	actRerun
	actReconcile
	actReplay
	actInProgress
	actMismatch
	actHold
	actUnreadable
)

// attempts reports whether the action starts by claiming the key.
func (a action) attempts() bool { return a == actRun || a == actRerun || a == actReconcile }

// A recovery is an operation's policy for unknown outcomes.
type recovery struct {
	rerunFor  time.Duration // since the first attempt; zero for never
	reconcile bool
}

// decide is the whole state machine.
func decide(v View, hash requestHash, policy recovery) action {
	if v.recorded() != StateAbsent {
		if same, err := hash.matches(v.Record.Hash); err != nil {
			return actUnreadable
		} else if !same {
			return actMismatch
		}
	}
	switch v.State() {
	case StateAbsent, StateRetryable:
		return actRun
	case StateProcessing:
		return actInProgress
	case StateCompleted, StateFailed:
		return actReplay
	}
	switch {
	case policy.reconcile:
		return actReconcile
	case policy.rerunFor > 0 && v.Now.Before(v.Record.CreatedAt.Add(policy.rerunFor)):
		return actRerun
	}
	return actHold
}
