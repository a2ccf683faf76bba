package mysqlstore

import (
	"context"
	"iter"
	"time"

	"github.com/idemgen/idemgen/runtime/mysqlstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Sweep implements [storage.Store]. It passes over a record that a transaction has claimed.
func (s *Store) Sweep(ctx context.Context, limit int) (int, error) {
	return s.erase(ctx, func(q *db.Queries) (ws []storage.Write, _ error) {
		rows, err := q.TakeExpired(ctx, rowLimit(limit))
		for _, r := range rows {
			ws = append(ws, storage.Write{ID: storage.ID{Scope: r.Scope, Key: r.Key}, Expect: r.Revision})
		}
		return ws, err
	})
}

// Delete implements admin.Store.
func (s *Store) Delete(ctx context.Context, items []storage.Item) (int, error) {
	return s.erase(ctx, func(*db.Queries) (ws []storage.Write, _ error) {
		for _, e := range items {
			ws = append(ws, storage.Write{ID: e.ID, Expect: e.View.Revision()})
		}
		return ws, nil
	})
}

// erase deletes the records that choose returns, in the same transaction.
func (s *Store) erase(ctx context.Context, choose func(*db.Queries) ([]storage.Write, error)) (deleted int, _ error) {
	err := s.transact(ctx, func(tx literals) error {
		ws, err := choose(db.New(tx))
		if err == nil {
			deleted, err = tx.writeAll(ctx, ws, remove)
		}
		return err
	})
	if err != nil {
		return 0, explain(err)
	}
	return deleted, nil
}

// Scan implements admin.Store.
func (s *Store) Scan(ctx context.Context, q storage.Query) iter.Seq2[storage.Item, error] {
	return storage.Pages(q.After, func(after storage.ID) (items []storage.Item, err error) {
		from := db.PageParams{Scope: after.Scope, RecordKey: after.Key, Limit: storage.PageSize}
		err = s.use(ctx, 0, func(c *session) error {
			if q.Unresolved {
				items, err = itemsOf(c.queries().PageUnresolved(ctx, db.PageUnresolvedParams(from)))
			} else {
				items, err = itemsOf(c.queries().Page(ctx, from))
			}
			return err
		})
		return items, explain(err)
	})
}

func itemsOf[Row db.PageRow | db.PageUnresolvedRow](rows []Row, err error) (items []storage.Item, _ error) {
	for _, row := range rows {
		r := db.PageRow(row)
		items = append(items, storage.Item{ID: storage.ID{Scope: r.Scope, Key: r.Key}, View: viewOf(db.IdempotencyRecord{
			State: r.State, Operation: r.Operation, Revision: r.Revision, Label: r.Label, Status: r.Status,
			CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt, ExpiresAt: r.ExpiresAt, RequestHash: r.RequestHash, Detail: r.Detail,
		}, r.Now)})
	}
	return items, err
}

// Count implements admin.Counter.
func (s *Store) Count(ctx context.Context, q storage.CountQuery) (counts []storage.Count, _ error) {
	err := s.use(ctx, 0, func(c *session) error {
		open, err := c.queries().CountUnresolved(ctx, q.StuckAfter.Microseconds())
		for _, r := range open {
			counts = append(counts, storage.Count{
				Operation: r.Operation, State: storage.State(r.Standing), Records: r.Records, Stuck: r.Stuck, Oldest: time.Duration(r.Oldest) * time.Microsecond,
			})
		}
		if err != nil || q.Unresolved {
			return err
		}
		finished, err := c.queries().CountFinished(ctx)
		for _, r := range finished {
			if r.Expired && storage.State(r.State).Known() {
				r.State = "expired"
			}
			counts = append(counts, storage.Count{Operation: r.Operation, State: storage.State(r.State), Records: r.Records})
		}
		return err
	})
	return counts, explain(err)
}
