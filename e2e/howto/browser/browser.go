// Package browser serves protected handlers to pages of another origin.
package browser

import (
	"context"
	"fmt"
	"net/http"

	"github.com/jackc/pgx/v5"
	"github.com/rs/cors"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

//go:generate go tool idemgen

// AllowOrigins lets the shop's pages send keys, and read what comes back.
func AllowOrigins(next http.Handler) http.Handler {
	return cors.New(cors.Options{
		AllowedOrigins: []string{"https://shop.example", "https://admin.example"},
		AllowedHeaders: []string{"Authorization", "Content-Type", "Idempotency-Key"},
		ExposedHeaders: []string{"Idempotent-Replayed", "Location", "Retry-After"},
	}).Handler(next)
}

// A Service takes orders.
type Service struct{}

// Create returns the new order's ID.
//
//idempotent:scope=tenant route="POST /orders" status=201
func (*Service) Create(ctx context.Context, tx pgx.Tx, amount int64) (id int64, err error) {
	err = tx.QueryRow(ctx, "INSERT INTO orders (amount) VALUES ($1) RETURNING id", amount).Scan(&id)
	idempotent.ResponseHeader(ctx).Set("Location", fmt.Sprint("/orders/", id))
	return id, err
}
