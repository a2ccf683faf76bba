package chaos

import (
	"context"
	"database/sql"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// Steady is a leased service with the default limits that never fails after an
// effect, so a key that it leaves unknown is the wrapper's doing.
type Steady struct {
	Provider ProviderURL
	Book     func(context.Context, Run) (int64, error) // as in [Leased]
	// Use keeps a connection of the store's pool for some time.
	Use func(context.Context, time.Duration) error
	// Work is how long a method keeps its connection.
	Work *atomic.Int64
}

func (s Steady) work() time.Duration { return time.Duration(s.Work.Load()) }

// read comes before any effect, so it asks for a retry if the store is down. It
// lets a timeout through, as most methods would: load must not cause one.
func (s Steady) read(ctx context.Context, span time.Duration) error {
	err := s.Use(ctx, span)
	if err != nil && ctx.Err() == nil {
		return idempotent.Retryable(err)
	}
	return err
}

// Charge uses the pool, and then charges with no key.
//
//idempotent:scope=tenant route="POST /charge"
func (s Steady) Charge(ctx context.Context, p Payment) (Receipt, error) {
	if err := s.read(ctx, s.work()); err != nil {
		return Receipt{}, err
	}
	run := begin(ctx, p)
	c, err := s.Provider.ask(ctx, chargeRequest{Run: &run})
	if err != nil {
		return Receipt{}, err
	}
	return c.receipt(run)
}

// Checkout has all its effects in steps, so it is safe to retry once the
// provider has answered.
//
//idempotent:scope=tenant route="POST /checkout"
func (s Steady) Checkout(ctx context.Context, p Payment) (Receipt, error) {
	if err := s.read(ctx, s.work()); err != nil {
		return Receipt{}, err
	}
	var providerErr error
	run := begin(ctx, p)
	c, err := idempotent.Step(ctx, "charge", func(ctx context.Context) (c charge, _ error) {
		c, providerErr = s.Provider.ask(ctx, chargeRequest{Run: &run})
		return c, providerErr
	})
	if providerErr != nil {
		return Receipt{}, providerErr
	}
	if err != nil {
		return Receipt{}, idempotent.Retryable(err)
	}
	receipt, err := c.receipt(run)
	if err != nil || s.Book == nil {
		return receipt, err
	}
	receipt.Row, err = s.Book(ctx, run)
	return receipt, idempotent.Retryable(err)
}

// transfer also reads through the pool, as most existing services do.
func (s Steady) transfer(ctx context.Context, exec execer, p Payment) (Receipt, error) {
	time.Sleep(s.work())
	if err := s.read(ctx, 0); err != nil {
		return Receipt{}, err
	}
	return exec.pay(ctx, p)
}

// SteadyPgx is the transactional part of [Steady] on pgx.
type SteadyPgx struct{ steady Steady }

// Transfer has the default options.
//
//idempotent:scope=tenant route="POST /transfer"
func (s SteadyPgx) Transfer(ctx context.Context, tx pgx.Tx, p Payment) (Receipt, error) {
	return s.steady.transfer(ctx, onPgx(tx), p)
}

// SteadySQL is [SteadyPgx] for database/sql.
type SteadySQL struct{ steady Steady }

// Transfer has the default options.
//
//idempotent:scope=tenant
func (s SteadySQL) Transfer(ctx context.Context, tx *sql.Tx, p Payment) (Receipt, error) {
	return s.steady.transfer(ctx, onSQL(tx), p)
}
