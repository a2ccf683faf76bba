package rpc

import (
	"context"

	"github.com/idemgen/idemgen/e2e/howto/rpc/shopv1"
	"github.com/idemgen/idemgen/runtime/connectidem"
)

// A Server serves the annotated method over Connect.
type Server struct{ api *IdempotentService }

// CreateOrder serves the RPC.
func (s Server) CreateOrder(ctx context.Context, req *shopv1.CreateOrderRequest) (*shopv1.Order, error) {
	res, err := s.api.CreateOrder(ctx, req)
	return res.Value, connectidem.Error(err) // grpcidem.Status(err) for grpc-go
}
