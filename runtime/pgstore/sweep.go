package pgstore

import (
	"context"
	"time"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

var sweptStates = [...]storage.State{storage.StateCompleted, storage.StateFailed, storage.StateRetryable}

// A sweepPosition is the expiry that a sweep has reached in each state. While any
// old snapshot is open the index keeps the deleted entries, and a batch that
// started from the beginning would read them all again.
type sweepPosition [len(sweptStates)]time.Time

// Sweep implements [storage.Store].
func (r *records) Sweep(ctx context.Context, limit int) (swept int, err error) {
	err = r.each(func(d *database) error {
		if swept == limit {
			return nil
		}
		n, err := d.sweep(ctx, limit-swept)
		swept += n
		return err
	})
	return swept, explain(err)
}

// sweep goes on where the last full batch stopped. At the end it looks once from
// the beginning, for records that were locked when it passed them.
func (d *database) sweep(ctx context.Context, limit int) (swept int, err error) {
	s, err := d.open(ctx, 0)
	if err != nil {
		return 0, err
	}
	defer s.release()
	if from := d.swept.Load(); from != nil {
		if swept, err = d.sweepFrom(ctx, s, *from, limit); err != nil || swept == limit {
			return swept, err
		}
	}
	n, err := d.sweepFrom(ctx, s, sweepPosition{}, limit-swept)
	return swept + n, err
}

func (d *database) sweepFrom(ctx context.Context, s *session, at sweepPosition, limit int) (swept int, err error) {
	for i, state := range sweptStates {
		var row db.SweepRow
		err = d.single(ctx, s, func(q *db.Queries) {
			row, _ = q.Sweep(ctx, db.SweepParams{State: string(state), Start: at[i], Batch: int32(limit - swept)})
		})
		if err != nil {
			return swept, err
		}
		if swept, at[i] = swept+int(row.Deleted), row.Reached; swept == limit {
			d.swept.Store(&at)
			return swept, nil
		}
	}
	d.swept.Store(nil)
	return swept, nil
}
