package sqlitestore

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/sqlitestore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

var dueStates = []storage.State{storage.StateProcessing, storage.StateQueued, storage.StateUnknown}

// Due implements [storage.ResumeStore]. It takes the writer only if a record is due.
func (s *Store) Due(ctx context.Context, q storage.DueQuery) ([]storage.Due, error) {
	due, err := findDue(ctx, s.reads, q.Operations, 1)
	if err != nil || len(due) == 0 {
		return nil, explain(err)
	}
	err = s.write(ctx, func(tx *sql.Tx) (err error) {
		due, err = findDue(ctx, s.writes.WithTx(tx), q.Operations, q.Limit)
		for i := 0; i < len(due) && err == nil; i++ {
			err = s.writes.WithTx(tx).Reserve(ctx, db.ReserveParams{Scope: due[i].ID.Scope, Key: due[i].ID.Key, ExpiresAt: expiry(time.Now(), q.Reserve)})
		}
		return err
	})
	if err != nil {
		return nil, explain(err)
	}
	return due, nil
}

func findDue(ctx context.Context, q *db.Queries, operations []string, limit int) (due []storage.Due, _ error) {
	for _, state := range dueStates {
		rows, err := q.Due(ctx, db.DueParams{State: string(state), Operations: hexList(operations), Now: time.Now().UnixMilli(), Batch: int64(limit)})
		if err != nil {
			return nil, err
		}
		for _, r := range rows {
			due = append(due, storage.Due{ID: storage.ID{Scope: r.Scope, Key: r.Key}, View: viewOf(r)})
		}
	}
	slices.SortFunc(due, func(a, b storage.Due) int { return a.View.Record.ExpiresAt.Compare(b.View.Record.ExpiresAt) })
	return due[:min(len(due), limit)], nil
}

// Queued implements [storage.ResumeStore].
func (s *Store) Queued(ctx context.Context, operations []string, limit int) (int, error) {
	n, err := s.reads.Queued(ctx, db.QueuedParams{Operations: hexList(operations), Held: heldFrom(), Most: int64(limit)})
	return int(n), explain(err)
}

// Waiting implements [storage.FairStore].
func (s *Store) Waiting(ctx context.Context, operations []string, limit int) (all []storage.Waiting, _ error) {
	now := time.Now().UnixMilli()
	for _, state := range dueStates {
		rows, err := s.reads.Waiting(ctx, db.WaitingParams{State: string(state), Operations: hexList(operations), Held: heldFrom(), Most: int64(limit)})
		if err != nil {
			return nil, explain(err)
		}
		for _, r := range rows {
			all = append(all, storage.Waiting{
				ID: storage.ID{Scope: r.Scope, Key: r.Key}, Queued: state == storage.StateQueued,
				DueIn: time.Duration(r.ExpiresAt-now) * time.Millisecond, Pause: time.Duration(r.ExpiresAt-r.UpdatedAt) * time.Millisecond,
			})
		}
	}
	return all, nil
}

// heldFrom is the time after which only held records are due.
func heldFrom() int64 { return time.Now().AddDate(200, 0, 0).UnixMilli() }

func hexList(names []string) string {
	list := []byte(",")
	for _, name := range names {
		list = fmt.Appendf(list, "%X,", name)
	}
	return string(list)
}
