package shop

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"io"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"
)

// BaselineSchema gives [ThreeCommits] a table like the store's, indexes included.
const BaselineSchema = `CREATE TABLE IF NOT EXISTS baseline_records (LIKE idempotency_records INCLUDING ALL)`

// ThreeCommits protects create in the usual way, written with care: one commit
// to claim the key, one for the work, and one to store the response.
func ThreeCommits(pool *pgxpool.Pool, create Leased) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, body, err := threeCommits(pool, create, w.Header(), r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write(body)
	})
}

func threeCommits(pool *pgxpool.Pool, create Leased, header http.Header, r *http.Request) (status int, body []byte, err error) {
	ctx, key := r.Context(), r.Header.Get("Idempotency-Key")
	scope, err := Tenant(ctx)
	if err != nil {
		return 0, nil, err
	}
	if body, err = io.ReadAll(r.Body); err != nil {
		return 0, nil, err
	}
	var req CreateOrder
	if err := json.Unmarshal(body, &req); err != nil {
		return 0, nil, err
	}
	hash := sha256.Sum256(body)

	claim, err := pool.Exec(ctx, `INSERT INTO baseline_records
		(created_at, updated_at, expires_at, revision, owner, status, scope, key, operation, state, label, request_hash)
		VALUES (now(), now(), now() + '30 seconds', 1, 1, 0, $1, $2, 'shop.Pgx.Create', 'processing', '', $3)
		ON CONFLICT DO NOTHING`, scope, key, hash[:])
	if err != nil {
		return 0, nil, err
	}
	if claim.RowsAffected() == 0 {
		var stored []byte
		err = pool.QueryRow(ctx, `SELECT status, request_hash, body FROM baseline_records WHERE scope = $1 AND key = $2`, scope, key).
			Scan(&status, &stored, &body)
		switch {
		case !bytes.Equal(stored, hash[:]):
			return http.StatusUnprocessableEntity, nil, err
		case status == 0:
			return http.StatusConflict, nil, err
		}
		header.Set("Idempotent-Replayed", "true")
		return status, body, err
	}

	o, err := create(ctx, req)
	if err != nil {
		return 0, nil, err
	}
	if body, err = json.Marshal(o); err != nil {
		return 0, nil, err
	}
	_, err = pool.Exec(ctx, `UPDATE baseline_records
		SET state = 'completed', status = 201, body = $3, updated_at = now(), expires_at = now() + '1 day'
		WHERE scope = $1 AND key = $2`, scope, key, body)
	return http.StatusCreated, body, err
}
