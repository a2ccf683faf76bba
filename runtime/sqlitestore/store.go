package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/idemgen/idemgen/runtime/sqlitestore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Get implements [storage.Store]. It sees the transactions of this Store, but
// not those of another process.
func (s *Store) Get(ctx context.Context, id storage.ID) (storage.View, error) {
	locked := s.current.Load().holds(id) // before the read, or a commit in between would be missed by both
	view, err := read(ctx, s.reads, id)
	view.Locked = locked
	return view, explain(err)
}

// Swap implements [storage.Store].
func (s *Store) Swap(ctx context.Context, w storage.Write) (view storage.View, ok bool, err error) {
	// A write that is bound to be refused need not queue for the writer.
	view, err = s.Get(ctx, w.ID)
	if err != nil || view.Revision() != w.Expect || view.Locked && w.Record.State == storage.StateProcessing {
		return view, false, storage.NotSent(err)
	}
	err = s.write(ctx, func(tx *sql.Tx) error {
		if view, ok, err = put(ctx, s.writes.WithTx(tx), w); err == nil && !ok {
			view, err = read(ctx, s.writes.WithTx(tx), w.ID)
		}
		return err
	})
	if !ok { // so no write was committed
		return view, false, storage.NotSent(explain(err))
	}
	return view, err == nil, explain(err)
}

// Renew implements [storage.Store].
func (s *Store) Renew(ctx context.Context, id storage.ID, owner int64, lease time.Duration) (bool, error) {
	var n int64
	err := s.write(ctx, func(tx *sql.Tx) (err error) {
		n, err = s.writes.WithTx(tx).Renew(ctx, db.RenewParams{Scope: id.Scope, Key: id.Key, Owner: owner, ExpiresAt: expiry(time.Now(), lease)})
		return err
	})
	return n == 1 && err == nil, explain(err)
}

// Sweep implements [storage.Store].
func (s *Store) Sweep(ctx context.Context, limit int) (int, error) {
	var n int64
	err := s.write(ctx, func(tx *sql.Tx) (err error) {
		n, err = s.writes.WithTx(tx).Sweep(ctx, db.SweepParams{Now: time.Now().UnixMilli(), Batch: int64(limit)})
		return err
	})
	return int(n), explain(err)
}

func read(ctx context.Context, q *db.Queries, id storage.ID) (storage.View, error) {
	r, err := q.Get(ctx, db.GetParams{Scope: id.Scope, Key: id.Key})
	if errors.Is(err, sql.ErrNoRows) {
		return storage.View{}, nil
	}
	if err != nil {
		return storage.View{}, err
	}
	return viewOf(r), nil
}

func viewOf(r db.IdempotencyRecord) storage.View {
	return storage.View{Now: time.Now(), Record: &storage.Record{
		State: storage.State(r.State), Operation: r.Operation, Hash: r.RequestHash, Revision: r.Revision, Owner: r.Owner,
		Label: r.Label, Status: int(r.Status), Body: r.Body, Detail: r.Detail,
		CreatedAt: time.UnixMilli(r.CreatedAt), UpdatedAt: time.UnixMilli(r.UpdatedAt), ExpiresAt: time.UnixMilli(r.ExpiresAt),
	}}
}

// put applies w, and returns the record as written.
func put(ctx context.Context, q *db.Queries, w storage.Write) (storage.View, bool, error) {
	// Whoever has the writer waits for nothing, and the driver would start a
	// goroutine to watch the context.
	ctx = context.WithoutCancel(ctx)
	now, r := time.Now(), &w.Record
	if r.CreatedAt.IsZero() {
		r.CreatedAt = now
	}
	row := db.IdempotencyRecord{
		CreatedAt: r.CreatedAt.UnixMilli(), UpdatedAt: now.UnixMilli(), ExpiresAt: expiry(now, w.TTL),
		Revision: r.Revision, Owner: r.Owner, Status: int64(r.Status), Scope: w.ID.Scope, Key: w.ID.Key,
		Operation: r.Operation, State: string(r.State), Label: r.Label, RequestHash: r.Hash, Body: r.Body, Detail: r.Detail,
	}
	var n int64
	var err error
	if w.Expect == 0 {
		n, err = q.Insert(ctx, db.InsertParams(row))
	} else {
		n, err = q.Update(ctx, db.UpdateParams{
			CreatedAt: row.CreatedAt, UpdatedAt: row.UpdatedAt, ExpiresAt: row.ExpiresAt,
			Revision: row.Revision, Owner: row.Owner, Status: row.Status, Scope: row.Scope, Key: row.Key, Expect: w.Expect,
			Operation: row.Operation, State: row.State, Label: row.Label, RequestHash: row.RequestHash, Body: row.Body, Detail: row.Detail,
		})
	}
	return viewOf(row), n == 1, err
}

func expiry(now time.Time, ttl time.Duration) int64 { return now.Add(ttl).UnixMilli() }

func explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlitestore: %w", err)
}
