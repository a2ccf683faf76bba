package idempotent

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
)

// A Problem is an error meant for the client, sent as RFC 9457
// application/problem+json. A method returns one to choose its answer, and
// every error that a wrapper returns is one.
//
// A 4xx status is final: it is stored and replayed. 401, 403, 425 and 429
// refuse the request without using up its key. 408 and 5xx count as any other
// error does.
type Problem struct {
	Type   string `json:"type,omitempty"`
	Title  string `json:"title"` // defaults to the text of Status
	Status int    `json:"status"`
	Detail string `json:"detail,omitempty"`
	Code   string `json:"code"` // stable, for programs; defaults to the text of Status, as in "not-found"

	cause error
	// passing marks a wrapper's answer that a retry may change. When a method
	// returns it from a nested call, it says nothing about that method's own
	// effects.
	passing bool
	// foreign marks the answer of another service, or a wrapper's own refusal,
	// which says nothing about the effects of a method that returns it.
	foreign bool
}

// UnmarshalJSON reads another service's answer. A method that returns such a
// Problem has failed in an unknown way; to refuse its own caller, it must make a
// Problem of its own, or map this one with [WithError] or [WithErrorMapper].
func (p *Problem) UnmarshalJSON(data []byte) error {
	type members Problem
	p.foreign = true
	return json.Unmarshal(data, (*members)(p))
}

// blamesCaller reports whether the status says that the request was wrong.
func (p *Problem) blamesCaller() bool {
	status := p.filled().Status
	return !p.passing && (fateOf(status) == fateFinal || status == http.StatusUnauthorized || status == http.StatusForbidden)
}

// The wrapper's own answers. Test for them with [errors.Is].
var (
	ErrKeyMissing        error = errKeyMissing
	ErrKeyInvalid        error = errKeyInvalid
	ErrRequestInvalid    error = errRequestInvalid
	ErrScopeMissing      error = errScopeMissing
	ErrInProgress        error = errInProgress
	ErrResponseNotStored error = errResponseNotStored
	ErrKeyReused         error = errKeyReused
	ErrOutcomeUnknown    error = errOutcomeUnknown
	ErrUnavailable       error = errUnavailable
)

var (
	errKeyMissing        = own(400, "key-missing", "The request needs an idempotency key: over HTTP, the Idempotency-Key header.")
	errKeyInvalid        = own(400, "key-invalid", "The idempotency key is not valid.")
	errRequestInvalid    = own(400, "request-invalid", "The request is not valid.")
	errScopeMissing      = own(401, "scope-missing", "The caller could not be identified.")
	errForbidden         = own(403, "forbidden", "The caller may not do this.")
	errInProgress        = own(409, "in-progress", "A request with this key is still running. Retry with the same key.")
	errResponseNotStored = own(410, "response-not-stored", "The request succeeded, but its response was not kept.")
	errTooLarge          = own(413, "request-too-large", "The body is too large.")
	errMediaType         = own(415, "unsupported-media-type", "The body must be sent as Content-Type: application/json, with no Content-Encoding.")
	errKeyReused         = own(422, "key-reused", "This key was used for a different request. Use a new key for a new request.")
	errInternal          = own(500, "internal", "The request failed on the server.")
	errOutcomeUnknown    = own(500, "outcome-unknown", "The request may or may not have taken effect. Do not repeat it under a new key.")
	errUnavailable       = own(503, "unavailable", "The request could not be finished now. Retry with the same key.")
)

func own(status int, code, detail string) *Problem {
	p := (&Problem{Status: status, Code: code, Detail: detail}).filled()
	p.passing = fateOf(status) != fateFinal || status == http.StatusConflict
	p.foreign = code != "request-invalid" // which a method may return as its own
	return p
}

// Error includes the cause, which is never sent to a client.
func (p *Problem) Error() string {
	f := p.filled()
	text := f.Code + ": " + cmp.Or(f.Detail, f.Title)
	if f.cause != nil && f.cause.Error() != f.Detail {
		text += " (" + f.cause.Error() + ")"
	}
	return text
}

// Unwrap returns the error behind the problem, if any.
func (p *Problem) Unwrap() error {
	if p == nil {
		return nil
	}
	return p.cause
}

// Is matches a Problem with the same status and code, so that a replayed
// error matches the variable that the method returned. A target with no code
// must also have the same detail.
func (p *Problem) Is(target error) bool {
	t, ok := target.(*Problem)
	if !ok || t == nil {
		return false
	}
	a, b := p.filled(), t.filled()
	return a.Status == b.Status && a.Code == b.Code && (t.Code != "" || a.Detail == b.Detail)
}

// filled returns a copy with the defaults applied.
func (p *Problem) filled() *Problem {
	var f Problem
	if p != nil {
		f = *p
	}
	if f.Status < 400 || f.Status > 599 {
		f.Status = http.StatusInternalServerError
	}
	text := cmp.Or(http.StatusText(f.Status), "Error")
	f.Title = cmp.Or(f.Title, text)
	if f.Code == "" {
		f.Code = strings.ToLower(strings.ReplaceAll(text, " ", "-"))
	}
	return &f
}

// because returns a copy with a cause that stays on the server.
func (p *Problem) because(cause error) *Problem {
	c := *p
	c.cause = cause
	return &c
}

// saying returns a copy that tells the client the cause.
func (p *Problem) saying(cause error) *Problem {
	c := p.because(cause)
	c.Detail = cause.Error()
	return c
}

// IsFinal reports whether the same request would get the same error again, so
// that a consumer should stop redelivering it. [ErrOutcomeUnknown] is not
// final: it changes once the record is settled.
func IsFinal(err error) bool {
	c, _ := errors.AsType[classified](err)
	p, ok := c.(*Problem)
	return ok && p != nil && !p.passing && fateOf(p.filled().Status) == fateFinal
}

// Retryable marks err as having happened before the method had any effect,
// apart from finished steps. The client gets 503, and its retry runs the method
// again. Retryable(nil) is nil.
func Retryable(err error) error {
	if err == nil {
		return nil
	}
	return retryableError{err}
}

type retryableError struct{ error }

func (e retryableError) Unwrap() error { return e.error }

// A classified error says how it is to be treated. The outermost in a chain wins.
type classified interface {
	error
	classified()
}

func (*Problem) classified()       {}
func (retryableError) classified() {}
