package answer

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/problem"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

// NoResult is the result of a method that has none.
type NoResult struct{}

// A Response is the result of a plain HTTP handler.
type Response struct {
	Status     int
	Body       []byte
	Unused     bool
	RealStatus int
}

// A Result is a method's, encoded.
type Result struct {
	Response
	Raw bool   // it is a plain handler's, and need not be JSON
	Ref []byte // under rebuild=, what is stored in place of the body
}

// Content returns the stored form of a success.
func (r Result) Content() record.Content {
	c := record.Content{State: storage.StateCompleted, Status: r.Status, Body: r.Body, Raw: r.Raw}
	if r.Ref != nil {
		c.Body, c.Ref = r.Ref, true
	}
	return c
}

// Encode leaves the status at zero, unless value is a [Response].
func Encode[T any](c codec.Codec, value *T) (r Result, err error) {
	switch v := any(value).(type) {
	case *NoResult:
	case *Response:
		r.Response, r.Raw = *v, true
		r.Status = cmp.Or(r.Status, http.StatusOK)
	default:
		r.Body, err = c.Marshal(value)
	}
	return r, err
}

// Decode returns a as a direct caller gets it. Any error is a Problem.
func Decode[T any](c codec.Codec, a Answer) (value T, err error) {
	if a.Problem != nil {
		return value, problem.Filled(a.Problem)
	}
	if raw, ok := any(&value).(*Response); ok {
		*raw = a.Response
		return value, nil
	}
	decode := codec.DecodeOwn[T]
	if a.Replayed {
		decode = codec.Decode[T]
	}
	if value, err = decode(c, a.Body); err != nil {
		return value, problem.New(contract.Unavailable, fmt.Errorf("the stored result does not decode: %w", err))
	}
	return value, nil
}
