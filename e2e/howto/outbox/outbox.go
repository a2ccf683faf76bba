// Package outbox enqueues a River job in a method's transaction.
package outbox

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

//go:generate go tool idemgen

// A Service takes orders, and leaves charging for them to a job.
type Service struct{ jobs *river.Client[pgx.Tx] }

// Create returns the new order's ID.
//
//idempotent:scope=tenant
func (s *Service) Create(ctx context.Context, tx pgx.Tx, amount int64) (id int64, err error) {
	if err := tx.QueryRow(ctx, "INSERT INTO orders (amount) VALUES ($1) RETURNING id", amount).Scan(&id); err != nil {
		return 0, err
	}
	_, err = s.jobs.InsertTx(ctx, tx, Charge{Amount: amount, Key: idempotent.DownstreamKey(ctx, "charge")}, nil)
	return id, err
}

// A Charge is the job.
type Charge struct {
	Amount int64
	Key    string
}

// Kind implements [river.JobArgs].
func (Charge) Kind() string { return "charge" }

// A ChargeWorker calls the payment provider.
type ChargeWorker struct {
	river.WorkerDefaults[Charge]
	charge func(ctx context.Context, idempotencyKey string, amount int64) error
}

// Work implements [river.Worker].
func (w *ChargeWorker) Work(ctx context.Context, job *river.Job[Charge]) error {
	return w.charge(ctx, job.Args.Key, job.Args.Amount)
}
