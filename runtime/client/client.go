package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/codec"
)

const maxResponse = 64 << 20

// A Client is a server's address and the way to reach it. Generated code makes one
// with [New] and passes it to [Call].
type Client struct {
	base      *url.URL
	http      *http.Client
	transport *Transport // of http
}

// New returns a client for the routes below baseURL. It uses a copy of httpClient,
// which may be nil, with a [Transport] around its own unless that is one.
func New(baseURL string, httpClient *http.Client) (*Client, error) {
	base, err := url.Parse(baseURL)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.RawQuery+base.Fragment != "" {
		// The URL may hold a password, so it is not quoted.
		return nil, errors.New("client: the base URL must be like https://api.example.com/v1, with no query")
	}
	httpClient, transport := retrying(httpClient)
	return &Client{base, httpClient, transport}, nil
}

// A Route describes one routed method. Generated code fills it in.
type Route struct {
	Method   string
	Path     string // with the pattern's wildcards
	KeyField string // keyfield=
}

// Call sends req under key, or under a new UUID if key is "", and fills in
// result. A refusal is an [*idempotent.Problem], for which [errors.Is] and
// [idempotent.IsFinal] hold as on the server. An error that a later call with the
// same key may not get is inside an [*UnresolvedError].
func Call[R, T any](ctx context.Context, c *Client, route Route, key string, req R, result *idempotent.Result[T]) error {
	r, key, err := c.newRequest(ctx, route, key, req)
	if err != nil {
		return fmt.Errorf("client: %s %s: %w", route.Method, route.Path, err)
	}
	res, err := c.http.Do(r)
	if err == nil {
		defer res.Body.Close()
		result.Replayed = c.transport.isReplay(res)
		err = decode(c.transport, res, &result.Value)
	}
	if err == nil || res != nil && idempotent.IsFinal(err) {
		return err
	}
	return unresolved(key, err)
}

func decode[T any](t *Transport, res *http.Response, value *T) error {
	body, err := io.ReadAll(http.MaxBytesReader(nil, res.Body, maxResponse))
	if err != nil {
		return fmt.Errorf("reading the response: %w", err)
	}
	if t.isAccepted(res, body) {
		return idempotent.ErrInProgress
	}
	if res.StatusCode >= http.StatusMultipleChoices {
		return problemOf(res, body, t.isReplay(res))
	}
	if _, none := any(value).(*idempotent.NoResult); none {
		return nil
	}
	if err := (codec.Codec{}).Unmarshal(body, value, 0); err != nil {
		return fmt.Errorf("the server answered %d, but not with the method's result: %w", res.StatusCode, err)
	}
	return nil
}

// problemOf returns a Problem only for an answer that has a code. Any other may be
// a proxy's, and so is not final whatever its status.
func problemOf(res *http.Response, body []byte, replayed bool) error {
	var p idempotent.Problem
	if json.Unmarshal(body, &p) != nil || p.Code == "" || res.StatusCode < http.StatusBadRequest {
		return fmt.Errorf("the server answered %d: %.200q", res.StatusCode, body)
	}
	p.Status = res.StatusCode
	// These two may come with another status, and IsFinal knows the first only by
	// what the runtime's own value holds.
	for _, sentinel := range []error{idempotent.ErrInProgress, idempotent.ErrKeyReused} {
		if known, _ := errors.AsType[*idempotent.Problem](sentinel); known.Code == p.Code {
			return sentinel
		}
	}
	if res.Header.Get("Retry-After") != "" && !replayed && idempotent.IsFinal(&p) {
		return askedAgainError{&p}
	}
	return &p
}

// An askedAgainError is a refusal that came with Retry-After, and so is not final.
type askedAgainError struct{ *idempotent.Problem }

func (e askedAgainError) As(target any) bool { return errors.As(e.Problem, target) }
