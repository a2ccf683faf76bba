// Package rpc protects gRPC and Connect methods.
package rpc

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idemgen/idemgen/e2e/howto/rpc/shopv1"
)

//go:generate go tool idemgen

// ErrDeclined refuses an order for good.
var ErrDeclined = errors.New("the payment was declined")

// A Service takes orders.
type Service struct{}

// CreateOrder places an order.
//
//idempotent:scope=tenant keyfield=RequestId
func (s *Service) CreateOrder(ctx context.Context, tx pgx.Tx, req *shopv1.CreateOrderRequest) (*shopv1.Order, error) {
	if req.GetVoucher() == "expired" {
		return nil, ErrDeclined
	}
	var id int64
	var created time.Time
	err := tx.QueryRow(ctx, "INSERT INTO orders (amount) VALUES ($1) RETURNING id, now()", req.GetAmount()).Scan(&id, &created)
	return &shopv1.Order{Id: id, CreateTime: timestamppb.New(created)}, err
}
