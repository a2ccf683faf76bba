// Package machine is the state machine of a key, as pure functions. [Enter]
// decides what a request does about the record that it finds, and the rest
// decide what an attempt leaves behind. The engine only carries them out.
package machine

import (
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// A Match is how a request compares with a stored record.
type Match int

// The matches.
const (
	Same Match = iota
	Different
	Unreadable // this instance cannot tell
)

// A Policy is what an operation does about unknown outcomes. The zero value holds them.
type Policy struct {
	RerunFor  time.Duration // since the first attempt
	Reconcile bool
	Async     bool // the caller makes no attempt, and only has its request stored
}

// Holds reports whether only an operator can end an unknown outcome.
func (p Policy) Holds() bool { return p.RerunFor == 0 && !p.Reconcile }

// An Action is what a request does.
type Action int

// The actions. Those up to Reconcile start by claiming the key.
const (
	Run Action = iota
	Rerun
	Reconcile
	Accept // store the request for an attempt in the background
	Replay
	Wait
	Mismatch
	Hold
	Postpone // an attempt in the background, until later
	Refuse   // the record is not understood
)

// Claims reports whether the action starts an attempt.
func (a Action) Claims() bool { return a <= Reconcile }

// Enter is the way in. The match is ignored if there is no live record.
func Enter(v storage.View, m Match, p Policy) Action {
	switch live := v.Live() != nil; {
	case live && m == Unreadable:
		return Refuse
	case live && m == Different:
		return Mismatch
	}
	switch v.State() {
	case storage.StateAbsent, storage.StateRetryable:
		return p.ifAsync(Accept, Run)
	case storage.StateQueued:
		return p.ifAsync(Wait, Run)
	case storage.StateProcessing:
		return Wait
	case storage.StateCompleted, storage.StateFailed:
		return Replay
	case storage.StateUnknown:
		if a := p.recover(v); !p.Async || a == Hold {
			return a
		} else if v.Record.Held() {
			return Hold
		}
		return Wait
	}
	return Refuse
}

// InTransaction is what a transactional method does in place of a. It cannot pass
// the finished steps of a leased attempt, whose effects stand.
func InTransaction(a Action, hasSteps bool) Action {
	if a == Run && hasSteps {
		return Hold
	}
	return a
}

func (p Policy) ifAsync(then, otherwise Action) Action {
	if p.Async {
		return then
	}
	return otherwise
}

// Progress is what the background has done for a record so far.
type Progress struct {
	HasRequest bool
	Resumed    bool // it has made an attempt
	Exhausted  bool // and may make no more
}

// Resume is the way in for a record that is due. If the last attempt in the
// background crashed, the next is put off: the request may be what crashed it.
func Resume(v storage.View, progress Progress, p Policy) Action {
	p.Async = false
	switch a := Enter(v, Same, p); {
	case !a.Claims():
		return a
	case !progress.HasRequest || progress.Exhausted:
		return Hold
	case progress.Resumed && v.Record.State == storage.StateProcessing:
		return Postpone
	default:
		return a
	}
}

func (p Policy) recover(v storage.View) Action {
	switch {
	case p.Reconcile:
		return Reconcile
	case p.RerunFor > 0 && v.Now.Before(v.Record.CreatedAt.Add(p.RerunFor)):
		return Rerun
	}
	return Hold
}

// IsNew reports whether a request that gets action a is surely no retry of one that
// has had an effect, so that it may be refused for good.
func IsNew(v storage.View, a Action, hasSteps bool) bool {
	return a == Mismatch || (v.State() == storage.StateAbsent || v.State() == storage.StateRetryable) && !hasSteps
}

// An End is what a method's return means for its key.
type End int

// The ends.
const (
	Uncertain End = iota // it may have had its effect
	Retry                // it had none
	Denied               // it had none, and its caller was refused, so the background must not try
	Unused               // it had none, and the key is free for any request
	Stranded             // it failed before it had passed the finished steps, whose effects stand
	Completed
	Failed
)

// Final reports whether the answer is stored and replayed.
func (e End) Final() bool { return e == Completed || e == Failed }

// AfterFault is the end of a method that met a timeout or a passing fault of the
// database. Its failure may be only a symptom, and its transaction cannot commit.
func AfterFault(e End, transactional bool) End {
	if e == Failed || e == Completed && transactional {
		return Uncertain
	}
	return e
}

// AfterDenial is the end of a method that answered 401 or 403. Work that may have begun
// is still to be finished, and nobody comes back to an async request with other credentials.
func AfterDenial(begun, async, background bool) End {
	switch {
	case begun:
		return Retry
	case async && background:
		return Failed
	case background:
		return Retry
	}
	return Denied
}

// Commits reports whether a transactional method's writes are kept.
func Commits(e End, keepWrites bool) bool { return e == Completed || e == Failed && keepWrites }

// An Attempt is what matters about one when it ends.
type Attempt struct {
	TTL      time.Duration // the operation's
	Retried  bool          // there was an earlier attempt
	InDoubt  bool          // which may have had its effect
	HasSteps bool

	// The rest is for an attempt whose request is stored.
	HasRequest bool
	Recovers   bool          // the policy does not hold unknown outcomes
	Last       bool          // the background may make no other
	Backoff    time.Duration // until the next
}

// Leave is the way out: the state to store, and for how long. A clean stop does
// not clear up the doubt about an earlier attempt, nor undo finished steps.
func Leave(a Attempt, e End) (storage.State, time.Duration) {
	switch inDoubt := e == Uncertain || a.InDoubt; {
	case e == Completed:
		return storage.StateCompleted, a.TTL
	case e == Failed:
		return storage.StateFailed, a.TTL
	case e == Denied:
		return storage.StateRetryable, a.TTL
	case e == Stranded, inDoubt && (!a.HasRequest || !a.Recovers || a.Last):
		return storage.StateUnknown, storage.Forever
	case inDoubt:
		return storage.StateUnknown, a.Backoff
	case e == Unused && !a.Retried && !a.HasSteps:
		return storage.StateRetryable, 0
	case a.HasRequest && a.Last:
		return storage.StateQueued, storage.Forever
	case a.HasRequest:
		return storage.StateQueued, a.Backoff
	case a.HasSteps:
		return storage.StateRetryable, storage.Forever
	}
	return storage.StateRetryable, a.TTL
}

// Owns reports whether a leased attempt may write over v: nobody has taken over
// or settled. A record that the store has lost is written anew.
func Owns(v storage.View, owner int64) bool { return v.Record == nil || v.Record.Owner == owner }

// MayHold reports whether a transactional attempt that committed without its
// record may mark v unknown.
func MayHold(v storage.View, owner int64) bool { return v.Vacant() || Owns(v, owner) }

// MaySettle reports whether v is an operator's to settle.
func MaySettle(v storage.View) bool {
	state := v.State()
	return state == storage.StateUnknown || state == storage.StateQueued || state == storage.StateRetryable && v.Record.Partial()
}

// TellsUnsaved reports whether a caller may have an answer that is not stored yet.
// It may not if the lease could lapse first, and another attempt store another.
func TellsUnsaved(e End, p Policy) bool { return !e.Final() || p.Holds() }
