package rpc

import (
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"github.com/idemgen/idemgen/e2e/howto/rpc/shopv1"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// A Server is a [shopv1.OrderServiceHandler].
type Server struct{ api *IdempotentService }

// CreateOrder serves the RPC.
func (s Server) CreateOrder(ctx context.Context, req *shopv1.CreateOrderRequest) (*shopv1.Order, error) {
	res, err := s.api.CreateOrder(ctx, req)
	if p, ok := errors.AsType[*idempotent.Problem](err); ok {
		// Not err itself, whose text has the cause that must stay on the server.
		return nil, connect.NewError(codeOf(p), errors.New(p.Code+": "+p.Detail))
	}
	return res.Value, err
}

func codeOf(p *idempotent.Problem) connect.Code {
	switch {
	case errors.Is(p, idempotent.ErrInProgress):
		return connect.CodeAborted
	case errors.Is(p, idempotent.ErrUnavailable):
		return connect.CodeUnavailable
	case errors.Is(p, idempotent.ErrOutcomeUnknown):
		return connect.CodeUnknown
	case errors.Is(p, idempotent.ErrKeyReused), p.Status == http.StatusBadRequest:
		return connect.CodeInvalidArgument
	case p.Status == http.StatusUnauthorized:
		return connect.CodeUnauthenticated
	case p.Status == http.StatusForbidden:
		return connect.CodePermissionDenied
	case p.Status == http.StatusTooManyRequests:
		return connect.CodeResourceExhausted
	case idempotent.IsFinal(p):
		return connect.CodeFailedPrecondition
	}
	return connect.CodeInternal
}
