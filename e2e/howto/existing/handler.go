// Package existing protects a handler that was written without idemgen.
package existing

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

//go:generate go tool idemgen

// A Server has the handlers.
type Server struct{}

// CreateOrder places an order.
//
//idempotent:scope=tenant tx=pgx route="POST /orders"
func (s *Server) CreateOrder(w http.ResponseWriter, r *http.Request) {
	var order struct{ ID, Amount int64 }
	if err := json.NewDecoder(r.Body).Decode(&order); err != nil || order.Amount <= 0 {
		http.Error(w, "the amount must be positive", http.StatusBadRequest)
		return
	}
	tenant, _ := auth.TenantID(r.Context())
	tx, _ := idempotent.TxFrom[pgx.Tx](r.Context()) // in place of the pool
	row := tx.QueryRow(r.Context(), "INSERT INTO orders (tenant, amount) VALUES ($1, $2) RETURNING id", tenant, order.Amount)
	if err := row.Scan(&order.ID); err != nil {
		http.Error(w, "try again", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Location", fmt.Sprint("/orders/", order.ID))
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(order)
}
