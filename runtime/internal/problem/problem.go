// Package problem defines the error that package idempotent documents as Problem,
// and says what a method's error means for its key.
package problem

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/machine"
)

// A Problem is an error meant for the client.
type Problem struct {
	Type   string `json:"type,omitempty"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail,omitempty"`
	Code   string `json:"code"`

	Extensions map[string]any `json:"-"`

	cause error
	// temporary marks an answer that a retry may change, and foreign one that is a
	// wrapper's own refusal or another service's answer. Neither says anything
	// about the effects of a method that returns it.
	temporary, foreign bool
}

// New returns a wrapper's refusal, with a cause that stays on the server.
func New(r *contract.Refusal, cause error) *Problem {
	return &Problem{
		Title: http.StatusText(r.Status), Status: r.Status, Code: r.Code, Detail: r.Detail, cause: cause,
		temporary: EndOf(r.Status) != machine.Failed || r == contract.InProgress,
		foreign:   r != contract.RequestInvalid || cause != nil, // a method may return the bare one as its own
	}
}

// Saying returns a refusal that tells the client its cause.
func Saying(r *contract.Refusal, cause error) *Problem {
	p := New(r, cause)
	p.Detail = cause.Error()
	return p
}

// Refuses reports whether p is that refusal, and not a method's error with its code.
func Refuses(p *Problem, r *contract.Refusal) bool {
	return p != nil && p.Code == r.Code && (p.temporary || p.foreign)
}

// Filled returns a copy of p, which may be nil, with the defaults applied.
func Filled(p *Problem) *Problem {
	var f Problem
	if p != nil {
		f = *p
	}
	if f.Status < 400 || f.Status > 599 {
		f.Status = http.StatusInternalServerError
	}
	text := cmp.Or(http.StatusText(f.Status), "Error")
	if f.Title = cmp.Or(f.Title, text); f.Code == "" {
		f.Code = strings.ToLower(strings.ReplaceAll(text, " ", "-"))
	}
	return &f
}

// Error includes the cause, which is never sent to a client.
func (p *Problem) Error() string {
	f := Filled(p)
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
	a, b := Filled(p), Filled(t)
	return a.Status == b.Status && a.Code == b.Code && (t.Code != "" || a.Detail == b.Detail)
}
