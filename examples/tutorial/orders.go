package main

import (
	"context"
	"database/sql"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

//go:generate go tool idemgen

// CreateOrder is a request for an order.
type CreateOrder struct {
	ProductID string `json:"product_id"`
	Amount    int64  `json:"amount"`
}

// An Order is an order that was placed.
type Order struct {
	ID int64 `json:"id"`
}

// Service is the business logic.
type Service struct{}

// Create places an order.
//
//idempotent:scope=tenant hash=Amount,ProductID
//idempotent:route="POST /orders" status=201
func (s *Service) Create(ctx context.Context, tx *sql.Tx, req CreateOrder) (Order, error) {
	if req.Amount > 100_000 {
		return Order{}, &idempotent.Problem{Status: 402, Code: "over-limit"}
	}
	var o Order
	err := tx.QueryRowContext(ctx, "INSERT INTO orders (product_id, amount) VALUES (?, ?) RETURNING id",
		req.ProductID, req.Amount).Scan(&o.ID)
	return o, err
}
