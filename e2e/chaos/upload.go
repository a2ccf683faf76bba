package chaos

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"
)

// A Document is free-form JSON, which costs the most to hash.
type Document struct {
	Content json.RawMessage
}

// Upload is the service on which the limits are tried.
type Upload struct{}

// Save writes a row, and returns the document, so that it is stored too.
//
//idempotent:scope=tenant route="POST /documents"
func (Upload) Save(ctx context.Context, tx pgx.Tx, d Document) (Document, error) {
	_, err := onPgx(tx).pay(ctx, Payment{Amount: int64(len(d.Content))})
	return d, err
}
