// Package clients is the server that real HTTP clients retry against.
package clients

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/jackc/pgx/v5"
)

//go:generate go tool idemgen

// A Payment is a request, and with its ID a result.
type Payment struct {
	ID     string `json:"id"`
	Amount int64  `json:"amount"`
}

// A Service takes payments.
type Service struct{}

// Pay takes JSON.
//
//idempotent:scope=tenant route="POST /payments"
func (*Service) Pay(ctx context.Context, tx pgx.Tx, p Payment) (Payment, error) {
	err := tx.QueryRow(ctx, "INSERT INTO orders (amount) VALUES ($1) RETURNING 'pi_' || id", p.Amount).Scan(&p.ID)
	return p, err
}

// PayByForm takes a form, as Stripe's SDKs send.
//
//idempotent:scope=tenant route="POST /v1/payment_intents" decode=ReadForm
func (s *Service) PayByForm(ctx context.Context, tx pgx.Tx, p Payment) (Payment, error) {
	return s.Pay(ctx, tx, p)
}

// ReadForm decodes the request of PayByForm.
func (*Service) ReadForm(r *http.Request) (Payment, error) {
	amount, err := strconv.ParseInt(r.PostFormValue("amount"), 10, 64)
	if err != nil {
		return Payment{}, fmt.Errorf("amount: %w", err)
	}
	return Payment{Amount: amount}, nil
}
