package pgstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/puddle/v2"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Get implements [storage.Store].
func (r *records[S]) Get(ctx context.Context, id storage.ID) (storage.View, error) {
	d, s, err := r.acquire(ctx, id.Scope)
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
	var d *database[S]
	var s S
	if w.Expect == 0 {
		d, s, err = r.acquire(ctx, w.ID.Scope)
	} else {
		d, s, err = r.acquireForLease(ctx, w.ID.Scope, finishPatience)
	}
	if err != nil {
		return view, false, explain(err)
	}
	defer s.release()
	if view, ok, err = r.swap(ctx, d, s, w); err != nil {
		return storage.View{}, false, explain(err)
	}
	if ok && w.Record.State == storage.StateProcessing {
		d.expectLease(s, w.TTL)
	}
	return view, ok, nil
}

func (r *records[S]) swap(ctx context.Context, d *database[S], s S, w storage.Write) (view storage.View, ok bool, err error) {
	if w.Expect == 0 && r.recent.Add(w.ID) {
		if view, err = d.read(ctx, s, w.ID); err != nil || view.Record != nil {
			return view, false, err
		}
	}
	if err = d.single(ctx, s, func(q *db.Queries) { view = put(ctx, q, w) }); err != nil || view.Record != nil {
		return view, true, err
	}
	view, err = d.get(ctx, s, w.ID)
	return view, false, err
}

// Renew implements [storage.Store].
func (r *records[S]) Renew(ctx context.Context, id storage.ID, owner int64, lease time.Duration) (bool, error) {
	d, s, err := r.acquireForLease(ctx, id.Scope, renewPatience)
	if err != nil {
		return false, explain(err)
	}
	defer s.release()
	var n int64
	err = d.single(ctx, s, func(q *db.Queries) {
		n, _ = q.Renew(ctx, db.RenewParams{Scope: id.Scope, Key: id.Key, Owner: owner, Lease: lease.Microseconds()})
	})
	if err != nil || n == 0 {
		return false, explain(err)
	}
	d.expectLease(s, lease)
	return true, nil
}

// Sweep implements [storage.Store].
func (r *records[S]) Sweep(ctx context.Context, limit int) (swept int, faults error) {
	for key, value := range r.databases.Range {
		d, _ := value.(*database[S])
		n, err := d.sweep(ctx, limit-swept)
		if r.only == nil && errors.Is(err, puddle.ErrClosedPool) {
			r.databases.Delete(key)
			continue
		}
		if swept, faults = swept+n, errors.Join(faults, err); swept == limit {
			break
		}
	}
	return swept, explain(faults)
}

func (d *database[S]) sweep(ctx context.Context, limit int) (int, error) {
	s, err := d.acquire(ctx)
	if err == nil {
		err = d.meet(ctx, s)
	}
	if err != nil {
		return 0, err
	}
	defer s.release()
	var n int64
	err = d.single(ctx, s, func(q *db.Queries) { n, _ = q.Sweep(ctx, int32(limit)) })
	return int(n), err
}
