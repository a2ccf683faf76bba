package problem

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/machine"
)

// Retryable marks an error from before the method had any effect.
type Retryable struct{ Err error }

func (e Retryable) Error() string { return e.Err.Error() }
func (e Retryable) Unwrap() error { return e.Err }

// KeepWrites marks a final error whose transaction is to be committed.
type KeepWrites struct{ Err error }

func (e KeepWrites) Error() string { return e.Err.Error() }
func (e KeepWrites) Unwrap() error { return e.Err }

// A classified error says how it is to be treated. The outermost in a chain wins.
type classified interface {
	error
	classified()
}

func (*Problem) classified()  {}
func (Retryable) classified() {}

// EndOf says what an error status means.
func EndOf(status int) machine.End {
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusTooEarly, status == http.StatusTooManyRequests:
		return machine.Retry
	case status < http.StatusOK, status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		return machine.Uncertain
	}
	return machine.Failed
}

// IsFinal reports whether the same request would get the same error again.
func IsFinal(err error) bool {
	c, found := errors.AsType[classified](err)
	p, _ := c.(*Problem)
	if !found {
		p, _ = errors.AsType[*Problem](err) // an As method may know only this type
	}
	return p != nil && !p.temporary && EndOf(Filled(p).Status) == machine.Failed
}

// blamesCaller reports whether p says that the request or its sender was wrong.
func (p *Problem) blamesCaller() bool {
	return IsFinal(p) || !p.temporary && (p.Status == http.StatusUnauthorized || p.Status == http.StatusForbidden)
}

// A Table holds a service's answers to its own errors.
type Table struct {
	Mapper    func(error) *Problem
	sentinels []*Problem
	readers   []*StatusReader
}

// Add registers a sentinel.
func (t *Table) Add(sentinel error, status int, code string) error {
	if t.sentinelFor(code) != nil {
		return fmt.Errorf("WithError: two errors have the code %q, so a replay could not tell them apart", code)
	}
	t.sentinels = append(t.sentinels, &Problem{Status: status, Code: code, Detail: sentinel.Error(), cause: sentinel})
	return nil
}

func (t *Table) sentinelFor(code string) error {
	for _, p := range t.sentinels {
		if p.Code == code {
			return p.cause
		}
	}
	return nil
}

func (t *Table) find(err error) *Problem {
	for _, p := range t.sentinels {
		if errors.Is(err, p.cause) {
			return p
		}
	}
	if t.Mapper == nil {
		return nil
	}
	return t.Mapper(err)
}

// Classify turns a method's error into the client's answer. If the method has
// asked for the request again, an error that would be final leaves the key free.
func (t *Table) Classify(err error, run Run) (*Problem, machine.End) {
	marked, status, own := outermost(err, t.readers)
	if _, ok := marked.(Retryable); ok {
		return New(contract.Unavailable, err), machine.Retry
	}
	p, _ := marked.(*Problem)
	if p == nil || p.foreign && p.blamesCaller() { // and this method's caller is not the one
		p = t.find(err)
	}
	if p == nil && status != nil {
		return status.classify(err, run, own)
	} else if p == nil {
		return New(contract.Internal, err), machine.Uncertain
	}
	answer := Filled(p)
	if error(p) != err { //nolint:errorlint // only identity would repeat the text
		answer.cause = err
	}
	end := EndOf(answer.Status)
	switch {
	case p.temporary || p.foreign && !p.blamesCaller():
		end = machine.Uncertain
	case end == machine.Failed && run.AsksAgain:
		end = machine.Unused
	}
	if p.foreign {
		answer.Extensions = nil // they were meant for this service, and not for its client
	}
	answer.temporary, answer.foreign = end != machine.Failed, false
	return answer, end
}

// Refusal is the answer to an error from before the claim, as from the authorizer
// or Validate: what the service chose for it, or else fallback.
func (t *Table) Refusal(err error, fallback *Problem) *Problem {
	p, _ := t.Classify(err, Run{CalledRPC: true, Leased: true}) // so that only an OwnStatus is passed on
	if theirs, _ := errors.AsType[*Problem](err); p.Code == contract.Internal.Code && theirs != nil && theirs.foreign {
		p = Filled(theirs) // no method has run, so it can mislead about no effect
		p.Extensions = nil
	}
	if p.foreign = true; p.Code == contract.Internal.Code {
		return fallback
	}
	return p
}

// Stored reads a final error back.
func (t *Table) Stored(body []byte) (*Problem, error) {
	p := new(Problem)
	err := json.Unmarshal(body, p)
	p.foreign, p.cause = false, t.sentinelFor(p.Code)
	return p, err
}
