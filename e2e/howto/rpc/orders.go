package rpc

import (
	"context"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idemgen/idemgen/e2e/howto/rpc/shopv1"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// Orders is a service with no annotation, for an interceptor to protect.
type Orders struct {
	shopv1.UnimplementedOrderServiceServer
}

// CreateOrder places an order.
func (Orders) CreateOrder(ctx context.Context, req *shopv1.CreateOrderRequest) (*shopv1.Order, error) {
	if req.GetAmount() <= 0 {
		return nil, status.Error(codes.InvalidArgument, "the amount must be positive")
	}
	tx, _ := idempotent.TxFrom[pgx.Tx](ctx)
	order := new(shopv1.Order)
	err := tx.QueryRow(ctx, "INSERT INTO orders (amount) VALUES ($1) RETURNING id", req.GetAmount()).Scan(&order.Id)
	return order, err
}
