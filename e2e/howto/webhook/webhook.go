// Package webhook receives signed events, and applies each once.
package webhook

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/jackc/pgx/v5"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

//go:generate go tool idemgen

// An Event is what the provider reports.
type Event struct {
	ID     string `json:"-"`
	Amount int64  `json:"amount"`
}

// A Receiver handles one provider's events.
type Receiver struct{ signer *standardwebhooks.Webhook }

// Paid records a payment.
//
//idempotent:scope=global keyspace=payments keyfield=ID hash=none ttl=7d
//idempotent:route="POST /webhooks/payments" decode=Verify
func (h *Receiver) Paid(ctx context.Context, tx pgx.Tx, e Event) error {
	_, err := tx.Exec(ctx, "INSERT INTO payments VALUES ($1, $2)", e.ID, e.Amount)
	return err
}

// Verify returns the event in a request that the provider has signed.
func (h *Receiver) Verify(r *http.Request) (Event, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return Event{}, err
	}
	if err := h.signer.Verify(body, r.Header); err != nil {
		return Event{}, &idempotent.Problem{Status: http.StatusUnauthorized, Code: "bad-signature"}
	}
	e := Event{ID: r.Header.Get("Webhook-Id")}
	err = json.Unmarshal(body, &e)
	return e, err
}
