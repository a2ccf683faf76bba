// Package billing charges a card and records the payment: one effect outside the
// database, and one inside.
package billing

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/examples/payments/db"
	"github.com/idemgen/idemgen/examples/payments/provider"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

//go:generate go tool idemgen -sqlc ../sqlc.yaml

// PayInvoice is a request to pay.
type PayInvoice struct {
	Invoice string `json:"invoice"`
	Amount  int64  `json:"amount"` // in cents
}

// Validate runs before the key is claimed.
func (r PayInvoice) Validate() error {
	if r.Invoice == "" || r.Amount <= 0 {
		return errors.New("a payment needs an invoice and a positive amount")
	}
	return nil
}

// A Payment is a charge that is on record.
type Payment struct {
	ID       int64  `json:"id"`
	ChargeID string `json:"charge_id"`
}

// Service is the business logic.
type Service struct{ Provider provider.Client }

// Pay charges for an invoice. After a crash it runs again by itself, which is
// safe: the provider knows the downstream key, and finished steps are skipped.
//
//idempotent:scope=tenant op=billing.pay unknown=resume label=Invoice
//idempotent:route="POST /payments" status=201 timeout=10s
func (s *Service) Pay(ctx context.Context, req PayInvoice) (Payment, error) {
	charge, err := idempotent.Step(ctx, "charge", func(ctx context.Context) (provider.Charge, error) {
		return s.Provider.Charge(ctx, idempotent.DownstreamKey(ctx, "charge"), req.Invoice, req.Amount)
	})
	if err != nil {
		return Payment{}, err
	}
	id, err := idempotent.TxStep(ctx, "record", func(ctx context.Context, tx pgx.Tx) (int64, error) {
		return db.New(tx).InsertPayment(ctx, db.InsertPaymentParams{Invoice: req.Invoice, Amount: req.Amount, ChargeID: charge.ID})
	})
	return Payment{ID: id, ChargeID: charge.ID}, err
}
