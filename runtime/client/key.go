package client

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/served"
)

func (t *Transport) keyHeader() string {
	return http.CanonicalHeaderKey(cmp.Or(t.KeyHeader, contract.KeyHeader))
}

func (t *Transport) isReplay(res *http.Response) bool {
	return res.Header.Get(cmp.Or(t.ReplayedHeader, contract.ReplayedHeader)) == "true"
}

// ownSuffix ends each key that a Transport makes, and leaves it 90 random bits. Such a
// key is always sent in quotes, also when a caller gives it back.
const ownSuffix = "1de4a7c9"

func newKey() string { return uuid.NewString()[:36-len(ownSuffix)] + ownSuffix }

func isOwn(key string) bool { return len(key) == 36 && strings.HasSuffix(key, ownSuffix) }

// keyOf returns the key of a request that [Transport.repeatable] has returned.
func (t *Transport) keyOf(req *http.Request) string {
	key := t.keyIn(req.Header)
	if bare := strings.Trim(key, `"`); isOwn(bare) {
		return bare
	}
	return key
}

// prepare returns req as it is to be sent, and whether it is an intent and so has a key.
// Like a RoundTripper, it closes the body if it fails.
func (t *Transport) prepare(req *http.Request) (_ *http.Request, isIntent bool, err error) {
	req, forwarded := t.withoutServedKey(req)
	switch {
	case t.passesThrough(req):
		return req, false, nil
	case forwarded && t.givenKey(req) == "":
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, false, served.ErrKey
	}
	req, err = t.repeatable(req)
	return req, err == nil, err
}

// withoutServedKey returns a copy of req if that has the key of the call being served.
func (t *Transport) withoutServedKey(req *http.Request) (own *http.Request, found bool) {
	own = req
	isServed := func(value string) bool { return served.IsKey(req.Context(), value) }
	for name, values := range req.Header {
		if !strings.EqualFold(name, t.keyHeader()) && !strings.EqualFold(name, contract.KeyHeader) || !slices.ContainsFunc(values, isServed) {
			continue
		}
		own = own.Clone(req.Context())
		if own.Header[name] = slices.DeleteFunc(own.Header[name], isServed); len(own.Header[name]) == 0 {
			delete(own.Header, name)
		}
	}
	return own, own != req
}

// repeatable returns a copy of req that has a key, and a body that can be sent again.
// The caller's own key is sent exactly as it is: some servers take quotes for a part of the key, and
// it may have been sent before.
func (t *Transport) repeatable(req *http.Request) (*http.Request, error) {
	key := cmp.Or(t.givenKey(req), newKey())
	if isOwn(key) {
		key = contract.QuoteKey(key)
	}
	if req = req.Clone(req.Context()); req.Header == nil {
		req.Header = http.Header{}
	}
	maps.DeleteFunc(req.Header, func(name string, _ []string) bool { return strings.EqualFold(name, t.keyHeader()) })
	req.Header.Set(t.keyHeader(), key)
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
func (t *Transport) givenKey(req *http.Request) string {
	key := t.keyIn(req.Header)
	if key == "" && req.Response != nil && req.Response.Request != nil && req.Response.Request.Method == req.Method {
		return t.keyIn(req.Response.Request.Header)
	}
	return key
}

// keyIn also finds a header whose name was put into the map in another case.
// A key under the standard name counts too, so that it is never replaced by a new one.
func (t *Transport) keyIn(h http.Header) string {
	for _, want := range []string{t.keyHeader(), contract.KeyHeader} {
		for name, values := range h {
			if key := cmp.Or(values...); key != "" && strings.EqualFold(name, want) {
				return key
			}
		}
	}
	return ""
}

func (t *Transport) passesThrough(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		_, asksForKey := req.Header[t.keyHeader()]
		return !asksForKey && t.givenKey(req) == ""
	}
	return false
}
