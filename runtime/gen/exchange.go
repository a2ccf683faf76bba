package gen

import (
	"context"
	"fmt"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/engine"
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
	// Hash returns what stands for the request in its record, given its identity.
	Hash(id *identity.Identity, req R) (engine.Hash, error)
	// Replay is given the body of a stored success, and fails if it cannot read that.
	Replay(body []byte) error
}

// addSchema makes the hash of a request that holds protobuf messages say which fields were known.
func (c *call[R, T]) addSchema(request *engine.Request) *problem.Problem {
	var err error
	switch m := c.method; {
	case m.op.Protobuf == nil || c.id.Key == "" || request.Hash != engine.Hash(&c.identity):
	case c.exchange != nil:
		request.LabelDecides = true // its label is its method, which is hashed
		if request.Hash, err = c.exchange.Hash(&c.identity, c.req); err != nil {
			return problem.New(contract.Internal, err)
		}
	default:
		request.Hash = m.op.Protobuf.WithSchema(&c.identity, c.req)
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
