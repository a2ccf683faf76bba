package pgstore

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Scan implements admin.Store. A [ByScope] store refuses it.
func (r *records) Scan(ctx context.Context, q storage.Query) iter.Seq2[storage.Item, error] {
	return storage.Pages(q.After, func(after storage.ID) (items []storage.Item, err error) {
		from := db.PageParams{Scope: after.Scope, Key: after.Key, Size: storage.PageSize}
		err = r.transact(ctx, func(tx db.DBTX) (err error) {
			if q.Unresolved {
				items, err = itemsOf(db.New(tx).PageUnresolved(ctx, db.PageUnresolvedParams(from)))
			} else {
				items, err = itemsOf(db.New(tx).Page(ctx, from))
			}
			return err
		})
		return items, err
	})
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

// everywhere runs fn in a transaction on each database.
func (r *records) everywhere(ctx context.Context, fn func(*db.Queries) error) error {
	return r.each(func(d *database) error {
		one := records{only: d}
		return one.transact(ctx, func(tx db.DBTX) error { return fn(db.New(tx)) })
	})
}

var errByScope = errors.New("a ByScope store has many databases; do this on each pool, through New")

// transact runs fn in a transaction on the store's only database.
func (r *records) transact(ctx context.Context, fn func(db.DBTX) error) error {
	return r.withSession(ctx, func(s *session) error { return s.transact(ctx, fn) })
}

// withSession runs fn on the store's only database, which need not have the schema.
func (r *records) withSession(ctx context.Context, fn func(*session) error) error {
	if r.only == nil {
		return explain(errByScope)
	}
	s, err := r.only.connect(ctx, 0)
	if err != nil {
		return explain(err)
	}
	defer s.release()
	return explain(fn(s))
}
