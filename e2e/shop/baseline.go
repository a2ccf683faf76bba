package shop

import (
	"bytes"
	"context"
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
	return threeCommitsOn(pgxRecords{pool}, create)
}

// records are the baseline's table. Each method is one statement.
type records interface {
	claim(ctx context.Context, scope, key string, hash []byte) (bool, error)
	read(ctx context.Context, scope, key string) row // status, hash and body
	complete(ctx context.Context, scope, key string, body []byte) error
}

func threeCommitsOn(table records, create Leased) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, body, err := threeCommits(table, create, w.Header(), r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write(body)
	})
}

func threeCommits(table records, create Leased, header http.Header, r *http.Request) (status int, body []byte, err error) {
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

	claimed, err := table.claim(ctx, scope, key, hash[:])
	if err != nil {
		return 0, nil, err
	}
	if !claimed {
		var stored []byte
		err = table.read(ctx, scope, key).Scan(&status, &stored, &body)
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
	err = table.complete(ctx, scope, key, body)
	return http.StatusCreated, body, err
}

type pgxRecords struct{ pool *pgxpool.Pool }

func (p pgxRecords) claim(ctx context.Context, scope, key string, hash []byte) (bool, error) {
	tag, err := p.pool.Exec(ctx, `INSERT INTO baseline_records
		(created_at, updated_at, expires_at, revision, owner, status, scope, key, operation, state, label, request_hash)
		VALUES (now(), now(), now() + '30 seconds', 1, 1, 0, $1, $2, 'shop.Pgx.Create', 'processing', '', $3)
		ON CONFLICT DO NOTHING`, scope, key, hash)
	return tag.RowsAffected() == 1, err
}

func (p pgxRecords) read(ctx context.Context, scope, key string) row {
	return p.pool.QueryRow(ctx, `SELECT status, request_hash, body FROM baseline_records WHERE scope = $1 AND key = $2`, scope, key)
}

func (p pgxRecords) complete(ctx context.Context, scope, key string, body []byte) error {
	_, err := p.pool.Exec(ctx, `UPDATE baseline_records
		SET state = 'completed', status = 201, body = $3, updated_at = now(), expires_at = now() + '1 day'
		WHERE scope = $1 AND key = $2`, scope, key, body)
	return err
}
