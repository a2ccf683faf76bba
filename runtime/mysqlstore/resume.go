package mysqlstore

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/mysqlstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

var dueStates = []storage.State{storage.StateProcessing, storage.StateQueued, storage.StateUnknown}

// Due implements [storage.ResumeStore]. It begins a transaction only if a record is due.
func (s *Store) Due(ctx context.Context, q storage.DueQuery) (due []storage.Due, err error) {
	var found bool
	err = s.use(ctx, 0, func(c *session) error {
		found, err = c.queries().AnyDue(ctx, q.Operations)
		return err
	})
	if found {
		err = s.transact(ctx, func(tx literals) error {
			if due, err = takeDue(ctx, db.New(tx), q); err != nil {
				return err
			}
			ws := make([]storage.Write, len(due))
			for i, d := range due {
				ws[i] = storage.Write{ID: d.ID, Expect: d.View.Revision()}
			}
			_, err = tx.writeAll(ctx, ws, func(ws []storage.Write) *statement { return reserve(ws, q.Reserve) })
			return err
		})
	}
	if err != nil {
		return nil, explain(err)
	}
	return due, nil
}

func takeDue(ctx context.Context, queries *db.Queries, q storage.DueQuery) (due []storage.Due, _ error) {
	for _, state := range dueStates {
		rows, err := queries.TakeDue(ctx, db.TakeDueParams{State: string(state), Operations: q.Operations, Limit: rowLimit(q.Limit)})
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			r := row.IdempotencyRecord
			due = append(due, storage.Due{ID: storage.ID{Scope: r.Scope, Key: r.Key}, View: viewOf(r, row.Now)})
		}
	}
	slices.SortFunc(due, func(a, b storage.Due) int { return a.View.Record.ExpiresAt.Compare(b.View.Record.ExpiresAt) })
	return due[:min(len(due), q.Limit)], nil
}

// Queued implements [storage.ResumeStore].
func (s *Store) Queued(ctx context.Context, operations []string, limit int) (int, error) {
	var n int64
	err := s.use(ctx, 0, func(c *session) (err error) {
		n, err = c.queries().Queued(ctx, db.QueuedParams{Operations: operations, Limit: rowLimit(limit)})
		return err
	})
	return int(n), explain(err)
}

// Waiting implements [storage.FairStore].
func (s *Store) Waiting(ctx context.Context, operations []string, limit int) (all []storage.Waiting, _ error) {
	for _, state := range dueStates {
		var rows []db.WaitingRow
		err := s.use(ctx, 0, func(c *session) (err error) {
			rows, err = c.queries().Waiting(ctx, db.WaitingParams{State: string(state), Operations: operations, Limit: rowLimit(limit)})
			return err
		})
		if err != nil {
			return nil, explain(err)
		}
		for _, r := range rows {
			all = append(all, storage.Waiting{
				ID: storage.ID{Scope: r.Scope, Key: r.Key}, Queued: state == storage.StateQueued,
				DueIn: time.Duration(r.ExpiresAt-r.Now) * time.Microsecond, Pause: time.Duration(r.ExpiresAt-r.UpdatedAt) * time.Microsecond,
			})
		}
	}
	return all, nil
}

func rowLimit(n int) int32 { return int32(min(n, math.MaxInt32)) }
