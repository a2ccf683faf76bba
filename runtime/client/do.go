package client

import (
	"errors"
	"net/http"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

const maxRedirects = 10

// Do sends req as one intent, under its Idempotency-Key or a new UUID, and retries
// as a [Transport] does. It returns the key whatever happens, so that the caller
// can send the request again after an error or a response that is not final. The
// key is empty only if nothing was sent, or for a request that a Transport passes
// through. httpClient may be nil.
//
// Do follows no redirect that would turn the request into a GET, whose answer
// would pass for the result. It returns that response.
func Do(httpClient *http.Client, req *http.Request) (res *http.Response, key string, err error) {
	httpClient, t := retrying(httpClient)
	req, isIntent, err := t.prepare(req)
	if err != nil {
		return nil, "", err
	}
	if isIntent {
		key = t.keyOf(req)
	}
	if res, err = httpClient.Do(req); err != nil && key != "" {
		return nil, key, unresolved(key, err)
	}
	return res, key, err
}

// retrying returns a copy of httpClient with a [Transport] around its own, unless that is one.
func retrying(httpClient *http.Client) (*http.Client, *Transport) {
	var c http.Client
	if httpClient != nil {
		c = *httpClient
	}
	t, ok := c.Transport.(*Transport)
	if !ok {
		t = &Transport{Base: c.Transport}
		c.Transport = t
	}
	own := c.CheckRedirect
	c.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		switch {
		case next.Method != via[0].Method && via[0].Method != "", own == nil && len(via) >= maxRedirects:
			return http.ErrUseLastResponse
		case own != nil:
			return own(next, via)
		}
		return nil
	}
	return &c, t
}

func unresolved(key string, err error) error {
	if inner, ok := errors.AsType[*UnresolvedError](err); ok {
		err = inner.Err
	}
	if idempotent.IsFinal(err) { // of another request, such as one for a token
		err = errors.New(err.Error())
	}
	return &UnresolvedError{Key: key, Err: err}
}
