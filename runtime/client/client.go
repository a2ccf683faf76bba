package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/idemgen/idemgen/internal/contract"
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
	Path     string         // with the pattern's wildcards
	KeyField string         // keyfield=
	Protobuf codec.Protobuf // protobuf.Support(), if the method may meet a message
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
	if err != nil {
		return unresolved(key, err)
	}
	defer res.Body.Close()
	result.Replayed = c.transport.isReplay(res)
	body, err := io.ReadAll(http.MaxBytesReader(nil, res.Body, maxResponse))
	switch {
	case err != nil:
		err = fmt.Errorf("reading the response: %w", err)
	case c.transport.isAccepted(res, body):
		err = idempotent.ErrInProgress
	case res.StatusCode >= http.StatusMultipleChoices:
		if err = problemOf(res, body, result.Replayed); idempotent.IsFinal(err) {
			return err
		}
	default:
		if err = decode(route, body, &result.Value); err == nil {
			return nil
		}
		err = fmt.Errorf("the server answered %d, but not with the method's result: %w", res.StatusCode, err)
	}
	return unresolved(key, err)
}

// decode takes any JSON for no result, since a newer server may have one. A proxy's page is not JSON.
func decode[T any](route Route, body []byte, value *T) error {
	if _, none := any(value).(*idempotent.NoResult); !none {
		return codec.Codec{Protobuf: route.Protobuf}.Unmarshal(body, value, 0)
	}
	if len(body) == 0 {
		return nil
	}
	return json.Unmarshal(body, new(json.RawMessage))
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
	if !replayed && idempotent.IsFinal(&p) && (res.Header.Get("Retry-After") != "" || !isFromServer(res, p.Code)) {
		return notFinalError{&p}
	}
	return &p
}

// isFromServer reports whether a refusal has the server's form. Gateways have JSON errors with codes too.
func isFromServer(res *http.Response, code string) bool {
	switch code {
	case contract.KeyMissing.Code, contract.KeyInvalid.Code, contract.RequestInvalid.Code, contract.ResponseNotStored.Code:
		return true
	}
	return strings.HasPrefix(res.Header.Get("Content-Type"), "application/problem+json")
}

// A notFinalError is a refusal that came with Retry-After, or that may be a gateway's.
type notFinalError struct{ *idempotent.Problem }

func (e notFinalError) As(target any) bool { return errors.As(e.Problem, target) }
