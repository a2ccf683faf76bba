package chaos

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// Leased is the service whose effect is a charge at the provider.
type Leased struct {
	Provider ProviderURL
	// Book writes the business table in a step. It is nil on Redis.
	Book func(context.Context, Run) (int64, error)
}

// BookPgx is Leased.Book for pgx.
func BookPgx(ctx context.Context, r Run) (int64, error) {
	return idempotent.TxStep(ctx, "book", func(ctx context.Context, tx pgx.Tx) (int64, error) { return onPgx(tx).insert(ctx, r) })
}

// BookSQL is Leased.Book for database/sql.
func BookSQL(ctx context.Context, r Run) (int64, error) {
	return idempotent.TxStep(ctx, "book", func(ctx context.Context, tx *sql.Tx) (int64, error) { return onSQL(tx).insert(ctx, r) })
}

// Hold has the default options, and gives the provider no key.
//
//idempotent:scope=tenant route="POST /hold" timeout=1s
func (s Leased) Hold(ctx context.Context, p Payment) (Receipt, error) { return s.charge(ctx, p, "") }

// Brief is forgotten while its client is still retrying.
//
//idempotent:scope=tenant route="POST /hold-brief" timeout=1s ttl=200ms
func (s Leased) Brief(ctx context.Context, p Payment) (Receipt, error) { return s.charge(ctx, p, "") }

// Steps gives the provider no key, and often asks for a retry after the charge.
//
//idempotent:scope=tenant route="POST /steps" timeout=1s wait=100ms
func (s Leased) Steps(ctx context.Context, p Payment) (Receipt, error) { return s.inSteps(ctx, p, "") }

// Rerun resumes after a crash. Only the wrapper guards its row.
//
//idempotent:scope=tenant route="POST /rerun" timeout=1s unknown=rerun
func (s Leased) Rerun(ctx context.Context, p Payment) (Receipt, error) {
	return s.inSteps(ctx, p, idempotent.DownstreamKey(ctx, "charge"))
}

// Reconciled asks the provider after a crash.
//
//idempotent:scope=tenant route="POST /reconciled" timeout=1s reconcile=Find
func (s Leased) Reconciled(ctx context.Context, p Payment) (Receipt, error) {
	return s.charge(ctx, p, idempotent.DownstreamKey(ctx, "charge"))
}

// Find is the reconciler.
func (s Leased) Find(ctx context.Context, p Payment) (Receipt, idempotent.Verdict, error) {
	c, err := s.Provider.ask(ctx, chargeRequest{Key: idempotent.DownstreamKey(ctx, "charge")})
	if err != nil || c.Run == 0 {
		return Receipt{}, idempotent.NotDone, err
	}
	receipt, err := c.receipt(begin(ctx, p))
	return receipt, idempotent.Done, err
}

func (s Leased) charge(ctx context.Context, p Payment, key string) (Receipt, error) {
	if oneIn(30) {
		return Receipt{}, errBusy
	}
	run := begin(ctx, p)
	c, err := s.Provider.ask(ctx, chargeRequest{key, &run})
	if err == nil {
		err = stumble(3 * Lease / 2)
	}
	if err != nil {
		return Receipt{}, err
	}
	return c.receipt(run)
}

func (s Leased) inSteps(ctx context.Context, p Payment, key string) (Receipt, error) {
	run := begin(ctx, p)
	c, err := idempotent.Step(ctx, "charge", func(ctx context.Context) (charge, error) {
		return s.Provider.ask(ctx, chargeRequest{key, &run})
	})
	if err != nil {
		return Receipt{}, err
	}
	receipt, err := c.receipt(run)
	if err == nil && s.Book != nil {
		receipt.Row, err = s.Book(ctx, run)
	}
	switch {
	case err != nil:
		return receipt, err
	case oneIn(10):
		return receipt, errBusy
	}
	return receipt, stumble(3 * Lease / 2)
}
