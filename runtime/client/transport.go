// Package client calls HTTP APIs that take an Idempotency-Key. [Do] gives a request
// one key and retries under it, by means of a [Transport]. [Client] is what the
// typed clients of idemgen -client are built on.
package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

const defaultMaxElapsed = time.Minute

// A Transport is an [http.RoundTripper] that treats each request as one intent. It
// keeps the request's Idempotency-Key, or makes a UUID for it, and sends it again
// under that key after a network error, in-progress (also as a 202), 408, 425, 429,
// 502, 503, 504, or a 409 or 500 with Retry-After. It never retries key-reused,
// outcome-unknown or a replayed response. When it gives up, it returns the last
// response, or else an [*UnresolvedError]. A redirected request keeps its key.
//
// An [http.Client] whose Timeout passes replaces that error, so a Transport gives
// up a little before. [Do] returns the key without depending on that margin.
//
// Use it only for servers that honour the key: any other would repeat the effect.
// GET, HEAD, OPTIONS and TRACE requests without a key pass through untouched.
//
// The zero value is ready to use.
type Transport struct {
	// Base sends each attempt. The default is [http.DefaultTransport].
	Base http.RoundTripper
	// MaxElapsed is how long after the first attempt another may start, if the
	// request's deadline is not sooner. The default is a minute.
	MaxElapsed time.Duration
	// MaxTries limits the attempts, the first included. The default is no limit.
	MaxTries uint
}

// An UnresolvedError reports a request that may or may not have taken effect. To
// find out, send it again under Key, and never under a new one.
type UnresolvedError struct {
	Key string
	Err error
}

// Error leaves the key out, to keep it out of logs.
func (e *UnresolvedError) Error() string { return fmt.Sprintf("no final answer: %v", e.Err) }

func (e *UnresolvedError) Unwrap() error { return e.Err }

// Timeout lets a [net/url.Error] around e report a timeout.
func (e *UnresolvedError) Timeout() bool {
	var t interface{ Timeout() bool }
	return errors.As(e.Err, &t) && t.Timeout()
}

var errTransient = errors.New("the response is transient")

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if passesThrough(req) {
		return t.base().RoundTrip(req)
	}
	req, err := repeatable(req)
	if err != nil {
		return nil, err
	}
	defer endBeforeTimeout(req)()
	pace, discard, first, accepted := newPace(), func() {}, true, false
	res, err := backoff.Retry(req.Context(), func() (*http.Response, error) {
		discard()
		res, transient, err := t.attempt(req)
		if err != nil && (isPermanent(err) || first && isUnknownHost(err)) {
			return nil, backoff.Permanent(err)
		}
		if first = false; err != nil || !transient {
			return res, err
		}
		pace.atLeast, discard = retryAfter(res.Header), func() { _ = res.Body.Close() }
		accepted = accepted || res.StatusCode == http.StatusAccepted
		return res, errTransient
	}, backoff.WithBackOff(pace), backoff.WithMaxTries(t.MaxTries), backoff.WithMaxElapsedTime(t.budget(req)))
	if err != nil && !errors.Is(err, errTransient) {
		if discard(); accepted {
			err = fmt.Errorf("%w, and then: %w", idempotent.ErrInProgress, err)
		}
		return nil, &UnresolvedError{Key: req.Header.Get(contract.KeyHeader), Err: err}
	}
	return res, nil
}

func (t *Transport) base() http.RoundTripper {
	if t.Base == nil {
		return http.DefaultTransport
	}
	return t.Base
}

// endBeforeTimeout cancels req just before its client's Timeout, unless stop is called.
func endBeforeTimeout(req *http.Request) (stop func() bool) {
	deadline, ok := req.Context().Deadline()
	if !ok || req.Cancel == nil { //nolint:staticcheck // the only sign of a Client.Timeout
		return func() bool { return false }
	}
	ctx, cancel := context.WithCancelCause(req.Context()) // the client ends the parent
	*req = *req.WithContext(ctx)
	left := time.Until(deadline)
	return time.AfterFunc(left-min(left/10, 250*time.Millisecond), func() { cancel(context.DeadlineExceeded) }).Stop
}

// budget ends before the deadline does, so that the caller gets the last response
// instead of a wait that cannot lead anywhere.
func (t *Transport) budget(req *http.Request) time.Duration {
	budget := cmp.Or(t.MaxElapsed, defaultMaxElapsed)
	if deadline, ok := req.Context().Deadline(); ok {
		budget = min(budget, time.Until(deadline))
	}
	return max(budget, 1) // zero would mean no limit
}

func (t *Transport) attempt(req *http.Request) (res *http.Response, transient bool, err error) {
	req = req.Clone(req.Context())
	if req.GetBody != nil {
		if req.Body, err = req.GetBody(); err != nil {
			return nil, false, backoff.Permanent(err)
		}
	}
	if res, err = t.base().RoundTrip(req); err != nil {
		return nil, false, err
	}
	if res.Request == nil || res.Request.Header.Get(contract.KeyHeader) == "" {
		res.Request = req // where a redirect finds the key
	}
	body, err := buffer(res)
	if err != nil {
		return nil, false, err
	}
	return res, isTransient(res, body), nil
}

// repeatable returns a copy of req that has a key, and a body that can be sent again.
func repeatable(req *http.Request) (*http.Request, error) {
	key := cmp.Or(givenKey(req), uuid.NewString())
	if req = req.Clone(req.Context()); req.Header == nil {
		req.Header = http.Header{}
	}
	maps.DeleteFunc(req.Header, func(name string, _ []string) bool { return strings.EqualFold(name, contract.KeyHeader) })
	req.Header.Set(contract.KeyHeader, key)
	if req.Body == nil || req.Body == http.NoBody {
		return req, nil
	}
	defer req.Body.Close()
	if req.GetBody == nil {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return nil, fmt.Errorf("reading the request body: %w", err)
		}
		req.ContentLength = int64(len(body))
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	}
	req.Body = io.NopCloser(strings.NewReader("")) // the caller's is closed, and each attempt calls GetBody
	return req, nil
}

// givenKey returns the request's own key, or that of the request whose redirect
// it follows. An [http.Client] builds the next request from the caller's headers.
func givenKey(req *http.Request) string {
	key := keyIn(req.Header)
	if key == "" && req.Response != nil && req.Response.Request != nil && req.Response.Request.Method == req.Method {
		return keyIn(req.Response.Request.Header)
	}
	return key
}

// keyIn also finds a header whose name was put into the map in another case.
func keyIn(h http.Header) string {
	for name, values := range h {
		if key := cmp.Or(values...); key != "" && strings.EqualFold(name, contract.KeyHeader) {
			return key
		}
	}
	return ""
}

func passesThrough(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		_, asksForKey := req.Header[contract.KeyHeader]
		return !asksForKey && givenKey(req) == ""
	}
	return false
}
