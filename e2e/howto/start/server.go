// Package start is a service on pgx with its first protected endpoint.
package start

import (
	"encoding/json"
	"net/http"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/runtime/pgxhandle"
)

//go:generate go tool idemgen

// A Server has the handlers.
type Server struct {
	db *pgxhandle.DB // was *pgxpool.Pool
}

// CreateOrder places an order.
//
//idempotent:scope=tenant tx=pgx route="POST /orders"
func (s *Server) CreateOrder(w http.ResponseWriter, r *http.Request) {
	var order struct{ ID, Amount int64 }
	if err := json.NewDecoder(r.Body).Decode(&order); err != nil {
		http.Error(w, "send an order", http.StatusBadRequest)
		return
	}
	tenant, _ := auth.TenantID(r.Context())
	row := s.db.QueryRow(r.Context(), "INSERT INTO orders (tenant, amount) VALUES ($1, $2) RETURNING id", tenant, order.Amount)
	if err := row.Scan(&order.ID); err != nil {
		http.Error(w, "try again", http.StatusInternalServerError)
		return
	}
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(order)
}
