package gen

import (
	"context"
	"fmt"
	"reflect"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/fields"
	"github.com/idemgen/idemgen/runtime/internal/identity"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// An Exchange is one call over a transport that has headers and is not plain HTTP.
type Exchange[R any] interface {
	// Header returns the request's values under name, in whatever case that is written.
	Header(name string) []string
	// SetHeader sets one of the response's.
	SetHeader(name, value string)
	// Request returns the call's key and request, given the key from its headers or "".
	Request(headerKey string) (key string, req R, refusal *idempotent.Problem)
	// Message returns the request's protobuf message.
	Message() any
	// Lossy reports whether decoding has dropped any fields that the message's type lacks.
	Lossy() bool
	// Unordered returns the request in a form that does not depend on the order of unknown maps.
	Unordered(req R) (R, error)
	// Replay is given the body of a stored success, and fails if it cannot read that.
	Replay(body []byte) error
}

// addSchema makes the hash of a request that holds protobuf messages say which fields were known.
func (c *call[R, T]) addSchema(request *engine.Request) *problem.Problem {
	if fields.Protobuf == nil || c.id.Key == "" || request.Hash != engine.Hash(&c.identity) || c.exchange == nil && !codec.MayHoldMessage(c.method.request) {
		return nil
	}
	x, hash := c.exchange, identity.WithSchema{Identity: &c.identity}
	if x == nil {
		hash.Schema = fields.Protobuf.Schema(c.req)
	} else { // its label is its method, which is hashed
		hash.Schema, hash.Lossy, request.LabelDecides = fields.Protobuf.Schema(x.Message()), x.Lossy(), true
	}
	if hash.Schema.Size > 0 {
		request.Hash = hash
	}
	if x == nil || !hash.Schema.Unknown {
		return nil
	}
	unordered, err := x.Unordered(c.req)
	if err == nil {
		err = c.identity.SeedFrom(reflect.ValueOf(&unordered).Elem())
	}
	if err != nil {
		return problem.New(contract.Internal, err)
	}
	return nil
}

// CallWith is [Method.Call] with the wrapper's names for the key and replay headers.
// It returns no result: x has seen either the method's, or the replay.
func (m *Method[R, T]) CallWith(ctx context.Context, x Exchange[R]) error {
	a := m.serve(ctx, func(c *call[R, T]) (p *problem.Problem) {
		c.exchange = x
		if c.id.Key, p = m.wrapper.config.HTTP.Key(x.Header); p == nil {
			c.id.Key, c.req, p = x.Request(c.id.Key)
		}
		return p
	})
	if a.Replayed && a.Problem == nil {
		if err := x.Replay(a.Body); err != nil {
			a = answer.Refuse(contract.Unavailable, fmt.Errorf("the stored result does not decode: %w", err))
			(&call[R, T]{method: m}).log(ctx, a.Problem)
		}
	}
	if a.Replayed {
		m.wrapper.config.HTTP.MarkReplayed(x.SetHeader)
	}
	if a.Problem != nil {
		return problem.Filled(a.Problem)
	}
	return nil
}
