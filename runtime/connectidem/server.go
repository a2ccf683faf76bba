// Package connectidem protects the unary methods of a connect-go handler with idempotency
// keys, over Connect, gRPC and gRPC-Web, and gives a client's calls one key across retries.
// It works as package grpcidem does, and the two can share a store and its keys.
//
// A *connect.Error that a protected method returns decides the outcome by its code. See
// [Own].
package connectidem

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/rpc"
)

// A Config is the same type as grpcidem.Config, which lists its fields. Only Scope, or
// Global, is required.
type Config = rpc.Config

// A Request is the same type as grpcidem.Request, which an authorizer finds in Access.Request.
type Request = rpc.Request

// An Interceptor is a [connect.Interceptor] that protects the methods of a handler. Put
// it last in the chain: a replay skips whatever comes after it.
type Interceptor struct {
	connect.Interceptor
	server *rpc.Server
}

// New returns an interceptor under which a handler runs at most once for a key.
func New(store idempotent.Store, c Config, opts ...idempotent.Option) (*Interceptor, error) {
	return interceptor(rpc.Leased(store, c, Statuses, opts))
}

// NewTransactional returns an interceptor under which a handler's writes commit exactly
// once, if it makes them through [idempotent.TxFrom], pgxhandle or sqlhandle.
func NewTransactional[TX any](store idempotent.TxStore[TX], c Config, opts ...idempotent.Option) (*Interceptor, error) {
	return interceptor(rpc.Transactional(store, c, Statuses, opts))
}

func interceptor(s *rpc.Server, err error) (*Interceptor, error) {
	if err != nil {
		return nil, fmt.Errorf("connectidem: %w", err)
	}
	return &Interceptor{server: s, Interceptor: connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
			if req.Spec().IsClient || !s.Protects(req.Spec().Procedure) {
				return next(ctx, req)
			}
			return (&call{request: req, next: next}).serve(ctx, s)
		}
	})}, nil
}

// Shutdown refuses new calls, and waits for running handlers or for ctx.
func (i *Interceptor) Shutdown(ctx context.Context) error { return i.server.Shutdown(ctx) }

// A call is an [rpc.Call].
type call struct {
	request  connect.AnyRequest
	next     connect.UnaryFunc
	response connect.AnyResponse
	failure  *connect.Error // the handler's
	marks    http.Header    // of a replay
}

func (c *call) serve(ctx context.Context, s *rpc.Server) (connect.AnyResponse, error) {
	switch replay, err := s.Serve(ctx, c.request.Spec().Procedure, c); {
	case err != nil:
		e := errorOf(err)
		if c.marks == nil && c.failure != nil && c.failure.Code() == e.Code() && !connect.IsWireError(c.failure) {
			c.marks = new(*c.failure).Meta() // Meta may write, and calls may share the error
		}
		maps.Copy(e.Meta(), c.marks)
		return nil, e
	case replay != nil:
		res := replayResponse{connect.NewResponse(new(struct{})), replay}
		maps.Copy(res.Header(), c.marks)
		return res, nil
	}
	return c.response, nil
}

func (c *call) Message() any { return c.request.Any() }

func (c *call) Header(name string) []string { return c.request.Header().Values(name) }

func (c *call) SetHeader(name, value string) {
	if c.marks == nil {
		c.marks = http.Header{}
	}
	c.marks.Set(name, value)
}

func (c *call) Handle(ctx context.Context) (_ any, err error) {
	if c.response, err = c.next(ctx, c.request); err != nil {
		c.failure, _ = errors.AsType[*connect.Error](err)
		return nil, err
	}
	return c.response.Any(), nil
}

// A replayResponse carries a message whose type is known only at run time.
type replayResponse struct {
	connect.AnyResponse
	message proto.Message
}

func (r replayResponse) Any() any { return r.message }
