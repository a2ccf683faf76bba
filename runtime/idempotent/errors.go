package idempotent

import (
	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// A Problem is an error meant for the client, sent as RFC 9457
// application/problem+json. A method returns one to choose its answer, and
// every error that a wrapper returns is one. Its fields are:
//
//	Status int    // from 400 to 599
//	Code   string // stable, for programs; defaults to the text of Status, as in "not-found"
//	Title  string // defaults to the text of Status
//	Detail string // for people
//	Type   string // a URI for the kind of problem
//
//	Extensions map[string]any // more members, such as the reason for a decline
//
// Extensions pass through JSON, so a caller finds a number as a json.Number. One that
// cannot be encoded, or has the name of a field above, is logged and left out.
//
// A 4xx status is final: it is stored and replayed. 401, 403, 425 and 429 let the
// retry run. 408 and 5xx count as any other error does. [errors.Is] matches two
// Problems with the same status and code.
//
// A Problem that was read from JSON is another service's answer, and says nothing
// about this method's effects. To pass it on, return a Problem of your own, or map
// it with [WithError] or [WithErrorMapper].
//
// The same holds for a Problem from the typed client, and for idemgen's refusal of a
// wrapped call inside your method. That inner call has its own key, steps and transaction,
// and the final errors of its method do stay final. The extensions of another service's
// Problem are not passed on.
//
// The Error text of a wrapper's Problem contains the cause, so send only its Code and
// Detail to a client.
type Problem = problem.Problem

// The wrapper's own answers. Test for them with [errors.Is].
var (
	ErrKeyMissing        error = problem.New(contract.KeyMissing, nil)        // the request has no key
	ErrKeyInvalid        error = problem.New(contract.KeyInvalid, nil)        // its key is malformed
	ErrRequestInvalid    error = problem.New(contract.RequestInvalid, nil)    // it does not decode or validate
	ErrScopeMissing      error = problem.New(contract.ScopeMissing, nil)      // its caller is not known
	ErrInProgress        error = problem.New(contract.InProgress, nil)        // the first call is still running; retry
	ErrResponseNotStored error = problem.New(contract.ResponseNotStored, nil) // it succeeded, and the result was not kept
	ErrKeyReused         error = problem.New(contract.KeyReused, nil)         // the key belongs to another request
	ErrOutcomeUnknown    error = problem.New(contract.OutcomeUnknown, nil)    // it may have had its effect
	ErrUnavailable       error = problem.New(contract.Unavailable, nil)       // it could not be finished now; retry
)

// IsFinal reports whether the same request would get the same error again, so
// that a consumer should stop redelivering it. [ErrOutcomeUnknown] is not
// final: it changes once the record is settled.
func IsFinal(err error) bool { return problem.IsFinal(err) }

// Retryable marks err as having happened before the method had any effect,
// apart from finished steps. The client gets 503, and its retry runs the method
// again. Retryable(nil) is nil.
func Retryable(err error) error {
	if err == nil {
		return nil
	}
	return problem.Retryable{Err: err}
}

// KeepWrites makes a transactional method's final error commit its writes
// instead of undoing them, as a declined payment commits its audit row. It
// changes nothing about an error that is not final. KeepWrites(nil) is nil.
func KeepWrites(err error) error {
	if err == nil {
		return nil
	}
	return problem.KeepWrites{Err: err}
}
