package pgstore

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/jackc/puddle/v2"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/internal/paging"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Scan implements [admin.Store]. A [ByScope] store refuses it.
func (r *records) Scan(ctx context.Context, q admin.Query) iter.Seq2[admin.Entry, error] {
	return paging.Entries(q.After, func(after storage.ID) (entries []admin.Entry, err error) {
		err = r.transact(ctx, func(tx db.DBTX) (err error) {
			entries, err = page(ctx, db.New(tx), after, q.Unresolved)
			return err
		})
		return entries, err
	})
}

func page(ctx context.Context, q *db.Queries, after storage.ID, unresolved bool) ([]admin.Entry, error) {
	from := db.PageParams{Scope: after.Scope, Key: after.Key, Size: paging.Size}
	if unresolved {
		return entriesOf(q.PageUnresolved(ctx, db.PageUnresolvedParams(from)))
	}
	return entriesOf(q.Page(ctx, from))
}

func entriesOf[Row db.PageRow | db.PageUnresolvedRow](rows []Row, err error) ([]admin.Entry, error) {
	entries := make([]admin.Entry, len(rows))
	for i, row := range rows {
		r := db.PageRow(row)
		entries[i] = admin.NewEntry(storage.ID{Scope: r.Scope, Key: r.Key}, storage.View{Now: r.Now, Record: &storage.Record{
			State: storage.State(r.State), Operation: r.Operation, Revision: r.Revision, Label: r.Label, Status: int(r.Status),
			CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt, ExpiresAt: r.ExpiresAt, Hash: r.RequestHash, Detail: r.Detail,
		}})
	}
	return entries, err
}

// Delete implements [admin.Store]. A [ByScope] store refuses it.
func (r *records) Delete(ctx context.Context, entries []admin.Entry) (int, error) {
	var deleted int64
	err := r.transact(ctx, func(tx db.DBTX) error {
		for _, e := range entries {
			n, err := db.New(tx).Erase(ctx, db.EraseParams{Scope: e.Scope, Key: e.Key, Revision: e.Revision})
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

// Count implements [admin.Counter].
func (r *records) Count(ctx context.Context, cq admin.CountQuery) (counts []admin.Count, err error) {
	err = r.everywhere(ctx, func(q *db.Queries) error {
		open, err := q.CountUnresolved(ctx, cq.StuckAfter.Microseconds())
		for _, c := range open {
			counts = append(counts, admin.Count{
				Operation: c.Operation, State: storage.State(c.State), Records: c.Records, Stuck: c.Stuck, Oldest: time.Duration(c.Oldest) * time.Microsecond,
			})
		}
		if err != nil || cq.Unresolved {
			return err
		}
		finished, err := q.CountFinished(ctx)
		for _, c := range finished {
			counts = append(counts, admin.Count{Operation: c.Operation, State: storage.State(c.State), Records: c.Records})
		}
		return err
	})
	return counts, err
}

// Transactions implements [admin.TransactionLister], for every schema of the database.
func (r *records) Transactions(ctx context.Context) (all []admin.Transaction, err error) {
	err = r.everywhere(ctx, func(q *db.Queries) error {
		rows, err := q.Transactions(ctx)
		for _, t := range rows {
			all = append(all, admin.Transaction{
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
