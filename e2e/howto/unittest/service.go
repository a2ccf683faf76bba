// Package unittest tests a service with no database.
package unittest

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

//go:generate go tool idemgen

// A Provider takes payments.
type Provider interface {
	Charge(ctx context.Context, idempotencyKey string, amount int64) (receipt string, err error)
}

// Billing has a leased method.
type Billing struct{ provider Provider }

// Pay returns the provider's receipt.
//
//idempotent:scope=tenant ttl=1h
func (b *Billing) Pay(ctx context.Context, amount int64) (string, error) {
	return idempotent.Step(ctx, "charge", func(ctx context.Context) (string, error) {
		return b.provider.Charge(ctx, idempotent.DownstreamKey(ctx, "charge"), amount)
	})
}

// Orders has a transactional method.
type Orders interface {
	//idempotent:scope=tenant route="POST /orders" status=201
	Create(ctx context.Context, tx pgx.Tx, amount int64) (int64, error)
}
