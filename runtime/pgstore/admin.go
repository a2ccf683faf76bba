package pgstore

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/jackc/puddle/v2"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Scan implements admin.Store. A [ByScope] store refuses it.
func (r *records) Scan(ctx context.Context, q storage.Query) iter.Seq2[storage.Item, error] {
	return storage.Pages(q.After, func(after storage.ID) (items []storage.Item, err error) {
		err = r.transact(ctx, func(tx db.DBTX) (err error) {
			items, err = page(ctx, db.New(tx), after, q.Unresolved)
			return err
		})
		return items, err
	})
}

func page(ctx context.Context, q *db.Queries, after storage.ID, unresolved bool) ([]storage.Item, error) {
	from := db.PageParams{Scope: after.Scope, Key: after.Key, Size: storage.PageSize}
	if unresolved {
		return itemsOf(q.PageUnresolved(ctx, db.PageUnresolvedParams(from)))
	}
	return itemsOf(q.Page(ctx, from))
}

func itemsOf[Row db.PageRow | db.PageUnresolvedRow](rows []Row, err error) ([]storage.Item, error) {
	items := make([]storage.Item, len(rows))
	for i, row := range rows {
		r := db.PageRow(row)
		items[i] = storage.Item{ID: storage.ID{Scope: r.Scope, Key: r.Key}, View: storage.View{Now: r.Now, Record: &storage.Record{
			State: storage.State(r.State), Operation: r.Operation, Revision: r.Revision, Label: r.Label, Status: int(r.Status),
			CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt, ExpiresAt: r.ExpiresAt, Hash: r.RequestHash, Detail: r.Detail,
		}}}
	}
	return items, err
}

// Delete implements admin.Store. A [ByScope] store refuses it.
func (r *records) Delete(ctx context.Context, items []storage.Item) (int, error) {
	var deleted int64
	err := r.transact(ctx, func(tx db.DBTX) error {
		for _, e := range items {
			n, err := db.New(tx).Erase(ctx, db.EraseParams{Scope: e.ID.Scope, Key: e.ID.Key, Revision: e.View.Revision()})
			if err != nil {
				return err
			}
			deleted += n
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return int(deleted), nil
}

// Count implements admin.Counter.
func (r *records) Count(ctx context.Context, cq storage.CountQuery) (counts []storage.Count, err error) {
	err = r.everywhere(ctx, func(q *db.Queries) error {
		open, err := q.CountUnresolved(ctx, cq.StuckAfter.Microseconds())
		for _, c := range open {
			counts = append(counts, storage.Count{
				Operation: c.Operation, State: storage.State(c.State), Records: c.Records, Stuck: c.Stuck, Oldest: time.Duration(c.Oldest) * time.Microsecond,
			})
		}
		if err != nil || cq.Unresolved {
			return err
		}
		finished, err := q.CountFinished(ctx)
		for _, c := range finished {
			counts = append(counts, storage.Count{Operation: c.Operation, State: storage.State(c.State), Records: c.Records})
		}
		return err
	})
	return counts, err
}

// Transactions implements admin.TransactionLister, for every schema of the database.
func (r *records) Transactions(ctx context.Context) (all []storage.Transaction, err error) {
	err = r.everywhere(ctx, func(q *db.Queries) error {
		rows, err := q.Transactions(ctx)
		for _, t := range rows {
			all = append(all, storage.Transaction{
				PID: int(t.Pid), Application: t.Application, ID: t.ID, Hidden: t.Hidden,
				Client: t.Client, State: t.State, Age: time.Duration(t.Age) * time.Microsecond,
			})
		}
		return err
	})
	return all, err
}

// everywhere runs fn on each database that has been picked, unless its pool has
// since been closed.
func (r *records) everywhere(ctx context.Context, fn func(*db.Queries) error) error {
	for _, value := range r.databases.Range {
		d, _ := value.(*database)
		one := records{only: d}
		err := one.transact(ctx, func(tx db.DBTX) error { return fn(db.New(tx)) })
		if err != nil && (r.only != nil || !errors.Is(err, puddle.ErrClosedPool)) {
			return err
		}
	}
	return nil
}
