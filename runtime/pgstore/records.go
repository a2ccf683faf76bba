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
func (r *records) Get(ctx context.Context, id storage.ID) (storage.View, error) {
	d, err := r.pick(ctx, id.Scope)
	if err != nil {
		return storage.View{}, explain(err)
	}
	view, err := d.front.Read(ctx, id)
	if err != nil || !view.Vacant() {
		return view, explain(err)
	}
	s, err := d.open(ctx, 0)
	if err != nil {
		return view, explain(err)
	}
	defer s.release()
	view, err = readWithLock(ctx, s, id)
	return view, explain(err)
}

// readWithLock is for a key that seems vacant, since pg_locks is costly. The record is
// read after it, or a transaction that commits in between would be missed by both.
func readWithLock(ctx context.Context, s *session, id storage.ID) (view storage.View, err error) {
	err = s.exchange(ctx, func(q *db.Queries) {
		locked, _ := q.Locked(ctx, lockID(id))
		view = read(ctx, q, id)
		view.Locked = locked
	})
	return view, err
}

// Peek implements [storage.PeekStore].
func (r *records) Peek(ctx context.Context, id storage.ID) (view storage.View, err error) {
	d, err := r.pick(ctx, id.Scope)
	if err == nil {
		view, err = d.front.Read(ctx, id)
	}
	return view, explain(err)
}

// Swap implements [storage.Store].
func (r *records) Swap(ctx context.Context, w storage.Write) (view storage.View, ok bool, err error) {
	d, err := r.pick(ctx, w.ID.Scope)
	if err != nil {
		return view, false, explain(storage.NotSent(err))
	}
	view, ok, err = d.front.Swap(ctx, w, true)
	return view, ok, explain(err)
}

// Write implements [group.Records].
func (d *database) Write(ctx context.Context, w storage.Write) (view storage.View, ok bool, err error) {
	s, err := d.open(ctx, sqltx.Patience(w.Expect != 0))
	if err != nil {
		return view, false, storage.NotSent(err)
	}
	defer s.release()
	var written storage.View
	switch err = d.durably(ctx, s, func(q *db.Queries) {
		d.compressFast(ctx, q, &w)
		written = put(ctx, q, w)
	}); {
	case isDenied(err), sqlstate.Of(err) == readOnlyTransaction:
		return view, false, storage.NotSent(err)
	case err != nil:
		return view, false, err
	case written.Record != nil:
		if w.Record.State == storage.StateProcessing {
			s.lease = w.TTL
		}
		return written, true, nil
	}
	if err = d.single(ctx, s, func(q *db.Queries) { view = read(ctx, q, w.ID) }); err == nil && view.Vacant() {
		view, err = readWithLock(ctx, s, w.ID)
	}
	return view, false, err
}

// Renew implements [storage.Store].
func (r *records) Renew(ctx context.Context, id storage.ID, owner int64, lease time.Duration) (bool, error) {
	d, err := r.pick(ctx, id.Scope)
	if err != nil {
		return false, explain(err)
	}
	s, err := d.open(ctx, sqltx.RenewPatience)
	if err != nil {
		return false, explain(err)
	}
	defer s.release()
	var n int64
	err = d.durably(ctx, s, func(q *db.Queries) {
		n, _ = q.Renew(ctx, db.RenewParams{Scope: id.Scope, Key: id.Key, Owner: owner, Lease: lease.Microseconds()})
	})
	if err != nil || n == 0 {
		return false, explain(err)
	}
	s.lease = lease
	return true, nil
}

// Capacity implements [storage.LimitedStore].
func (r *records) Capacity(ctx context.Context, scope string) storage.Capacity {
	d, err := r.pick(ctx, scope)
	if err != nil {
		return storage.Capacity{} // the call's next step reports it
	}
	return d.capacity()
}
