// Package undo releases reserved stock when the payment for it is declined.
package undo

import (
	"context"
	"net/http"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

//go:generate go tool idemgen

// The final errors of Checkout.
var (
	ErrSoldOut  = &idempotent.Problem{Status: http.StatusConflict, Code: "sold-out"}
	ErrDeclined = &idempotent.Problem{Status: http.StatusPaymentRequired, Code: "declined"}
)

// A Charge is the provider's answer.
type Charge struct {
	ID       string
	Declined bool
}

// Service sells items.
type Service struct {
	// Charge takes money once for each key. It fails only if it has no answer.
	Charge func(ctx context.Context, key, item string) (Charge, error)
}

// Checkout returns the ID of the charge.
//
//idempotent:scope=tenant unknown=resume
func (s *Service) Checkout(ctx context.Context, item string) (string, error) {
	reserved, err := idempotent.TxStep(ctx, "reserve", changeStock(item, -1))
	if err != nil {
		return "", err
	} else if !reserved {
		return "", ErrSoldOut
	}
	charge, err := idempotent.Step(ctx, "charge", func(ctx context.Context) (Charge, error) {
		return s.Charge(ctx, idempotent.DownstreamKey(ctx, "charge"), item)
	})
	if err != nil {
		return "", err // the card may have been charged, so the stock stays reserved
	}
	if charge.Declined {
		if _, err := idempotent.TxStep(ctx, "release", changeStock(item, +1)); err != nil {
			return "", err
		}
		return "", ErrDeclined
	}
	return charge.ID, nil
}

func changeStock(item string, by int) func(context.Context, pgx.Tx) (bool, error) {
	return func(ctx context.Context, tx pgx.Tx) (bool, error) {
		tag, err := tx.Exec(ctx, "UPDATE stock SET free = free + $2 WHERE item = $1 AND free + $2 >= 0", item, by)
		return tag.RowsAffected() == 1, err
	}
}
