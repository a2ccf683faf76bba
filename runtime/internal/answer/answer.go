// Package answer stands between a method and the engine. It turns what a method
// returned into what the engine stores, and what the engine replies into what a
// caller is told.
package answer

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/problem"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
	"github.com/idemgen/idemgen/runtime/storage"
)

// An Answer is what a caller is told.
type Answer struct {
	Result
	Header   http.Header
	Problem  *problem.Problem // if set, there is no result
	Replayed bool
	Settled  bool // an operator wrote the result
	Accepted bool // the problem is in-progress, and an async request is stored
	// Flaw is a mistake in what the method returned, which the answer does without.
	Flaw error
}

// Refuse returns a wrapper's refusal.
func Refuse(r *contract.Refusal, cause error) Answer { return Answer{Problem: problem.New(r, cause)} }

// Rules are one operation's.
type Rules struct {
	Status    int // of a success
	Codec     codec.Codec
	MaxStored int
	Errors    *problem.Table
	Run       problem.Run // what holds for every run
}

// Success concludes a method that returned a result.
func (r Rules) Success(result Result, encodeErr error, running *engine.Call) (Answer, engine.Ending) {
	chosen, flaw := checkStatus(running.Status, result)
	result.Status = cmp.Or(result.Status, chosen, r.Status)
	stored, sent := splitHeader(running.Header)
	a, e := Answer{Result: result, Header: sent, Flaw: flaw}, engine.Ending{End: machine.Completed}
	a.Ref, e.Content = nil, result.Content()
	status := cmp.Or(result.RealStatus, result.Status)
	if status < http.StatusOK || status >= http.StatusBadRequest {
		e.End, e.Cause, e.Content.State = problem.EndOf(status), fmt.Errorf("the handler answered %d", status), storage.StateFailed
	}
	redirects := status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
	if result.Unused || redirects || e.End == machine.Failed && asksAgain(sent) {
		e.End = machine.Unused
	}
	if encodeErr != nil {
		e.Cause = fmt.Errorf("the result cannot be encoded: %w", encodeErr)
		a = Refuse(contract.Internal, e.Cause)
	}
	switch e.Content.Header = stored; {
	case encodeErr == nil && r.fits(&e.Content):
	case e.End == machine.Failed:
		e.Content = Failed(&problem.Problem{Status: status})
	default:
		e.Content = record.Content{State: storage.StateCompleted, Status: result.Status, Omitted: true}
	}
	return a, e
}

// checkStatus returns the status that a method has set, or zero if it cannot be used.
func checkStatus(status int, result Result) (int, error) {
	switch {
	case status == 0:
	case result.Raw:
		return 0, fmt.Errorf("SetStatus(%d) is ignored: a plain handler writes its own status", status)
	case status < 200 || status > 299:
		return 0, fmt.Errorf("SetStatus(%d) is ignored: the status of a success is from 200 to 299", status)
	case len(result.Body) > 0 && (status == http.StatusNoContent || status == http.StatusResetContent):
		return 0, fmt.Errorf("SetStatus(%d) is ignored: such a response has no body, but the method returns a result", status)
	}
	return status, nil
}

// Failure concludes a method that returned an error.
func (r Rules) Failure(err error, running *engine.Call) (Answer, engine.Ending) {
	stored, sent := splitHeader(running.Header)
	r.Run.AsksAgain, r.Run.CalledRPC = asksAgain(sent), running.CalledOut.Load()
	p, end := r.Errors.Classify(err, r.Run)
	p = problem.WithMessagesAsJSON(p, r.Codec)
	_, flaw := problem.Encode(p)
	if end == machine.Retry && (p.Status == http.StatusUnauthorized || p.Status == http.StatusForbidden) {
		end = running.Denial()
	}
	if p.Status == http.StatusInternalServerError {
		sent = nil // they describe a success that did not happen
	}
	e := engine.Ending{End: end, Cause: err, Passing: sqlstate.Passing(err)}
	if end == machine.Failed {
		_, e.KeepWrites = errors.AsType[problem.KeepWrites](err)
		e.Content = Failed(p)
		if e.Content.Header = stored; !r.fits(&e.Content) {
			e.Content, flaw = Failed(&problem.Problem{Status: p.Status, Code: p.Code}), errErrorTooLarge
		}
		p = r.stored(&e.Content).Problem // the first caller gets what later ones will
	}
	return Answer{Problem: p, Header: sent, Flaw: flaw}, e
}

var errErrorTooLarge = errors.New("the error is larger than WithMaxStoredBytes allows, so only its status and code are kept")

func asksAgain(h http.Header) bool { return h.Get("Retry-After") != "" }

func (r Rules) fits(c *record.Content) bool {
	n := len(c.Body)
	for name, values := range c.Header {
		for _, v := range values {
			n += len(name) + len(v)
		}
	}
	return n <= r.MaxStored
}

// Failed returns the stored form of a final error.
func Failed(p *problem.Problem) record.Content {
	body, _ := problem.Encode(problem.Filled(p)) // the caller reports what is left out
	return record.Content{State: storage.StateFailed, Status: p.Status, Body: body}
}

// To returns the answer that reply stands for. own is that of the caller's own run.
func (r Rules) To(reply engine.Reply, own Answer) Answer {
	switch {
	case reply.Refusal != nil:
		return Answer{Problem: problem.New(reply.Refusal, reply.Cause), Accepted: reply.Accepted}
	case reply.Stored == nil:
		return own
	}
	return r.stored(reply.Stored)
}

func (r Rules) stored(c *record.Content) Answer {
	a := Answer{Replayed: true}
	a.Header, _ = splitHeader(c.Header) // the first release stored credentials
	var err error
	switch {
	case c.Omitted:
		a.Problem = problem.New(contract.ResponseNotStored, nil)
	case c.Ref:
		a.Status, a.Ref = c.Status, c.Body
	case c.State == storage.StateCompleted || c.Raw:
		a.Status, a.Body, a.Raw, a.Settled = c.Status, c.Body, c.Raw, c.Reason != ""
	default:
		if a.Problem, err = r.Errors.Stored(c.Body); err != nil {
			return Refuse(contract.Unavailable, record.Unreadable(err))
		}
	}
	return a
}
