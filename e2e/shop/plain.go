package shop

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"
)

// InTransaction is [Pgx.Create] in a transaction of its own.
func InTransaction(pool *pgxpool.Pool) Leased {
	return func(ctx context.Context, req CreateOrder) (o Order, err error) {
		tx, err := pool.Begin(ctx)
		if err != nil {
			return o, err
		}
		defer func() { _ = tx.Rollback(ctx) }()
		if o, err = (Pgx{}).Create(ctx, tx, req); err != nil {
			return o, err
		}
		return o, tx.Commit(ctx)
	}
}

// Unprotected serves create as a service without idempotency keys would.
func Unprotected(create Leased) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var req CreateOrder
		if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		o, err := create(r.Context(), req)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		_ = json.NewEncoder(w).Encode(o)
	})
}
