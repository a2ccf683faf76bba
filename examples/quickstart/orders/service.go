// Package orders takes orders, each exactly once however often it is sent.
package orders

import (
	"context"
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/examples/quickstart/auth"
	"github.com/idemgen/idemgen/examples/quickstart/db"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

//go:generate go tool idemgen -sqlc ../sqlc.yaml

// CreateOrder is a request for an order.
type CreateOrder struct {
	ProductID string `json:"product_id"`
	Amount    int64  `json:"amount"` // in cents
}

// Validate runs before the key is claimed, so a corrected request can reuse it.
func (r CreateOrder) Validate() error {
	if r.ProductID == "" || r.Amount <= 0 {
		return errors.New("an order needs a product_id and a positive amount")
	}
	return nil
}

// An Order is an order that was placed.
type Order struct {
	ID        int64  `json:"id"`
	ProductID string `json:"product_id"`
	Amount    int64  `json:"amount"`
}

// Service is the business logic.
type Service struct{}

// Create places an order. q is bound to the transaction that also stores the
// response.
//
//idempotent:scope=tenant
//idempotent:route="POST /orders" status=201
func (s *Service) Create(ctx context.Context, q *db.Queries, req CreateOrder) (Order, error) {
	tenant, err := auth.TenantID(ctx)
	if err != nil {
		return Order{}, err
	}
	id, err := q.InsertOrder(ctx, db.InsertOrderParams{Tenant: tenant, ProductID: req.ProductID, Amount: req.Amount})
	if err != nil {
		return Order{}, err
	}
	idempotent.ResponseHeader(ctx).Set("Location", fmt.Sprintf("/orders/%d", id))
	return Order{ID: id, ProductID: req.ProductID, Amount: req.Amount}, nil
}
