package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/pace"
)

// A Transport is an [http.RoundTripper] that treats each request as one intent. It
// keeps the request's Idempotency-Key, or makes a quoted UUID for it, and sends it
// again under that key after a network error, in-progress (also as a 202), 408, 425, 429,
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
// In a protected method it never sends the key of the call being served. A request that
// needs a key and has no other fails; give it one from [idempotent.DownstreamKey].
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
	// KeyHeader and ReplayedHeader are the server's names for Idempotency-Key and
	// Idempotent-Replayed, if it has others.
	KeyHeader, ReplayedHeader string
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
	req, isIntent, err := t.prepare(req)
	if err != nil {
		return nil, err
	}
	if !isIntent {
		return t.base().RoundTrip(req)
	}
	defer endBeforeTimeout(req)()
	waits, discard, first, accepted := pace.New(), func() {}, true, false
	res, err := backoff.Retry(req.Context(), func() (*http.Response, error) {
		discard()
		res, transient, err := t.attempt(req)
		if err != nil && (isPermanent(err) || first && isUnknownHost(err)) {
			return nil, backoff.Permanent(err)
		}
		if first = false; err != nil || !transient {
			return res, err
		}
		waits.AtLeast, discard = retryAfter(res.Header), func() { _ = res.Body.Close() }
		accepted = accepted || res.StatusCode == http.StatusAccepted
		return res, errTransient
	}, waits.Options(req.Context(), t.MaxElapsed, t.MaxTries)...)
	if err != nil && !errors.Is(err, errTransient) {
		if discard(); accepted {
			err = fmt.Errorf("%w, and then: %w", idempotent.ErrInProgress, err)
		}
		return nil, unresolved(t.keyOf(req), err)
	}
	return res, nil
}

func (t *Transport) base() http.RoundTripper { return cmp.Or(t.Base, http.DefaultTransport) }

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
	if res.Request == nil || res.Request.Header.Get(t.keyHeader()) == "" {
		res.Request = req // where a redirect finds the key
	}
	body, err := buffer(res, t.keyOf(req))
	if err != nil {
		return nil, false, err
	}
	return res, t.isTransient(res, body), nil
}
