package pgstore

import (
	"context"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Get implements [storage.Store].
func (r *records[S]) Get(ctx context.Context, id storage.ID) (storage.View, error) {
	d, s, err := r.acquire(ctx, id.Scope, 0)
	if err != nil {
		return storage.View{}, explain(err)
	}
	defer s.release()
	view, err := d.get(ctx, s, id)
	return view, explain(err)
}

func (d *database[S]) get(ctx context.Context, s S, id storage.ID) (storage.View, error) {
	view, err := d.read(ctx, s, id)
	if err != nil || !view.Vacant() {
		return view, err
	}
	// pg_locks is costly, so it is asked only now. The record is read again after
	// it, or a transaction that commits in between would be missed by both.
	err = s.exchange(ctx, func(q *db.Queries) {
		locked, _ := q.Locked(ctx, lockID(id))
		view = read(ctx, q, id)
		view.Locked = locked
	})
	return view, err
}

func (d *database[S]) read(ctx context.Context, s S, id storage.ID) (view storage.View, err error) {
	err = d.single(ctx, s, func(q *db.Queries) { view = read(ctx, q, id) })
	return view, err
}

// Swap implements [storage.Store].
func (r *records[S]) Swap(ctx context.Context, w storage.Write) (view storage.View, ok bool, err error) {
	var patience time.Duration
	if w.Expect != 0 {
		patience = finishPatience
	}
	d, s, err := r.acquire(ctx, w.ID.Scope, patience)
	if err != nil {
		return view, false, explain(sqltx.NotSent(err))
	}
	defer s.release()
	if w.Expect == 0 && r.recent.Add(w.ID) {
		if view, err = d.read(ctx, s, w.ID); err != nil || view.Record != nil {
			return view, false, explain(sqltx.NotSent(err))
		}
	}
	var written storage.View
	switch err = d.commitOne(ctx, s, func(ctx context.Context, q *db.Queries) { written = put(ctx, q, w) }); {
	case isDenied(err), sqlstate.Of(err) == readOnlyTransaction:
		return view, false, explain(sqltx.NotSent(err))
	case err != nil:
		return view, false, explain(err)
	case written.Record != nil:
		if w.Record.State == storage.StateProcessing {
			d.expectLease(s, w.TTL)
		}
		return written, true, nil
	}
	view, err = d.get(ctx, s, w.ID)
	return view, false, explain(err)
}

// Renew implements [storage.Store].
func (r *records[S]) Renew(ctx context.Context, id storage.ID, owner int64, lease time.Duration) (bool, error) {
	d, s, err := r.acquire(ctx, id.Scope, renewPatience)
	if err != nil {
		return false, explain(err)
	}
	defer s.release()
	var n int64
	err = d.commitOne(ctx, s, func(ctx context.Context, q *db.Queries) {
		n, _ = q.Renew(ctx, db.RenewParams{Scope: id.Scope, Key: id.Key, Owner: owner, Lease: lease.Microseconds()})
	})
	if err != nil || n == 0 {
		return false, explain(err)
	}
	d.expectLease(s, lease)
	return true, nil
}

// Capacity implements [storage.LimitedStore].
func (r *records[S]) Capacity(ctx context.Context, scope string) storage.Capacity {
	d, err := r.pick(ctx, scope)
	if err != nil {
		return storage.Capacity{} // the call's next step reports it
	}
	return d.capacity()
}
