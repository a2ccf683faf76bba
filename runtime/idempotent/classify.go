package idempotent

import (
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
)

// A fate is what a method's return means for its key.
type fate int

const (
	fateUncertain fate = iota // the method may have had its effect
	fateRetry                 // it had none
	fateUnused                // it had none, and leaves no trace of the request
	fateFinal                 // its answer stands for good
)

// classify turns a method's error into the client's answer.
func (c *config) classify(err error) (*Problem, fate) {
	marked, _ := errors.AsType[classified](err)
	if _, ok := marked.(retryableError); ok {
		return errUnavailable.because(err), fateRetry
	}
	p, _ := marked.(*Problem)
	if p != nil && p.foreign && p.blamesCaller() {
		p = nil // this method's caller is not the one at fault
	}
	if p == nil {
		p = c.mapError(err)
	}
	if p == nil {
		return errInternal.because(err), fateUncertain
	}
	answer := p.filled()
	if error(p) != err { //nolint:errorlint // only identity would repeat the text
		answer.cause = err
	}
	if p.passing || p.foreign && !p.blamesCaller() {
		answer.passing = true
		return answer, fateUncertain
	}
	f := fateOf(answer.Status)
	answer.passing, answer.foreign = f != fateFinal, false
	return answer, f
}

// fateOf says what an error status means.
func fateOf(status int) fate {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusTooEarly, http.StatusTooManyRequests:
		return fateRetry
	case http.StatusRequestTimeout:
		return fateUncertain
	}
	if status >= http.StatusInternalServerError {
		return fateUncertain
	}
	return fateFinal
}

func (c *config) mapError(err error) *Problem {
	for _, p := range c.sentinels {
		if errors.Is(err, p.cause) {
			return p
		}
	}
	if c.mapper == nil {
		return nil
	}
	return c.mapper(err)
}

// refusal is the answer to an error from a scope function, the authorizer or
// Validate: what the service chose for it, or else fallback.
func (c *config) refusal(err error, fallback *Problem) *Problem {
	if p, _ := c.classify(err); p.Code != errInternal.Code {
		return p
	}
	if p, ok := errors.AsType[*Problem](err); ok && p != nil && p.foreign {
		return p.because(err) // no method has run, so it can mislead about no effect
	}
	return fallback
}

// A panicError keeps the stack out of its text, which direct callers may print.
type panicError struct {
	text  string
	stack string
}

func (e *panicError) Error() string { return "panic: " + e.text }

// protect runs code of the service's, and turns a panic into an error.
func protect(fn func()) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &panicError{fmt.Sprint(v), string(debug.Stack())}
		}
	}()
	fn()
	return nil
}
