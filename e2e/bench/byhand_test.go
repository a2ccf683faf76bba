package bench_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"io"
	"net/http"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/e2e/shop"
)

// byHand shows what the SQL costs with no wrapper around it: no deadline, no check
// of the key or the body, and no way to replay. It adds a record to the business
// transaction's COMMIT, and if claims is set, the lock, limits and read to its BEGIN.
func byHand(pool *pgxpool.Pool, claims bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := must(pool.Acquire(r.Context()))
		response, err := createByHand(r.Context(), conn, claims, r.Header.Get("Idempotency-Key"), must(io.ReadAll(r.Body)))
		conn.Release()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(response)
	})
}

func createByHand(ctx context.Context, conn *pgxpool.Conn, claims bool, key string, body []byte) ([]byte, error) {
	var req shop.CreateOrder
	if err := json.Unmarshal(body, &req); err != nil {
		return nil, err
	}
	var start, end pgx.Batch
	start.BeginTx(pgx.TxOptions{})
	if claims {
		start.Queue(`SELECT pg_try_advisory_xact_lock(hashtext($1))
			WHERE set_config('idle_in_transaction_session_timeout', '31s', true) = set_config('statement_timeout', '31s', true)`, key)
		start.Queue(`SELECT state, status, request_hash, body FROM baseline_records WHERE scope = 'acme' AND key = $1`, key)
	}
	begun := conn.SendBatch(ctx, &start)
	if err := begun.Close(); err != nil {
		return nil, err
	}
	order, err := shop.Pgx{}.Create(ctx, begun.Tx(), req)
	if err != nil {
		return nil, err
	}
	hash, response := sha256.Sum256(body), must(json.Marshal(order))
	end.Queue(`INSERT INTO baseline_records VALUES (now(), now(), now() + '1 day', 1, 1, 201, 'acme', $1, 'shop.Pgx.Create', 'completed', '', $2, $3)`,
		key, hash[:], response)
	end.Queue("commit")
	return response, conn.SendBatch(ctx, &end).Close()
}
