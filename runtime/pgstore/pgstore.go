// Package pgstore keeps records in PostgreSQL, through pgx. It serves leased and
// transactional methods, and adds no round trip and no commit to a transactional
// method that succeeds.
//
// The table is found on the connection's search path. Create it with
// [Store.Migrate], or with the migration that idemgen -sqlc writes.
package pgstore

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// A Store is an [idempotent.TxStore] whose transactions are [pgx.Tx].
type Store struct {
	pool    *pgxpool.Pool
	reserve reserve
	// serializable is whether the last transaction that asked for no isolation
	// level got that one.
	serializable atomic.Bool
}

// New returns a store on pool, which stays the caller's to close. When the pool
// is exhausted, the store opens up to two more connections like it for running
// leases, and closes them once they are idle.
func New(pool *pgxpool.Pool) *Store {
	if pool == nil {
		return nil // which the generated constructor reports
	}
	return &Store{pool: pool}
}

// Get implements [idempotent.Store].
func (s *Store) Get(ctx context.Context, id idempotent.ID) (view idempotent.View, err error) {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return view, explain(err)
	}
	defer conn.Release()
	return get(ctx, conn.Conn(), id)
}

func get(ctx context.Context, conn *pgx.Conn, id idempotent.ID) (view idempotent.View, err error) {
	err = exchange(ctx, conn, func(q *db.Queries) { view = read(ctx, q, id) })
	if err != nil || !view.Vacant() {
		return view, err
	}
	// pg_locks is costly, so it is asked only now. The record is read again after
	// it, or a transaction that commits in between would be missed by both.
	err = exchange(ctx, conn, func(q *db.Queries) {
		locked, _ := q.Locked(ctx, lockID(id))
		view = read(ctx, q, id)
		view.Locked = locked
	})
	return view, err
}

// Swap implements [idempotent.Store].
func (s *Store) Swap(ctx context.Context, w idempotent.Write) (idempotent.View, bool, error) {
	if w.Expect == 0 {
		return s.insert(ctx, w)
	}
	conn, release, err := s.acquireForLease(ctx, finishPatience)
	if err != nil {
		return idempotent.View{}, false, explain(err)
	}
	defer release()
	var times db.UpdateRow
	err = exchange(ctx, conn, func(q *db.Queries) { times = update(ctx, q, w) })
	if err != nil {
		return idempotent.View{}, false, err
	}
	if times.UpdatedAt.IsZero() {
		view, err := get(ctx, conn, w.ID)
		return view, false, err
	}
	r := w.Record
	r.CreatedAt, r.UpdatedAt, r.ExpiresAt = times.CreatedAt, times.UpdatedAt, times.ExpiresAt
	return idempotent.View{Record: &r, Now: r.UpdatedAt}, true, nil
}

// insert reads in the same round trip, so that a replay needs no second one.
func (s *Store) insert(ctx context.Context, w idempotent.Write) (view idempotent.View, ok bool, err error) {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return view, false, explain(err)
	}
	defer conn.Release()
	r := &w.Record
	err = exchange(ctx, conn.Conn(), func(q *db.Queries) {
		_ = q.Durable(ctx)
		times, _ := q.Insert(ctx, db.InsertParams{
			Scope: w.ID.Scope, Key: w.ID.Key, Lock: lockID(w.ID), CreatedAt: optional(r.CreatedAt), Ttl: w.TTL.Microseconds(),
			Revision: r.Revision, Owner: r.Owner, Status: int32(r.Status), Operation: r.Operation, State: string(r.State),
			Label: r.Label, RequestHash: r.Hash, Body: r.Body, Detail: r.Detail,
		})
		ok, view = !times.UpdatedAt.IsZero(), read(ctx, q, w.ID)
	})
	// With no record in the way, only the lock can have refused the insert.
	view.Locked = !ok && view.Record == nil && r.State == idempotent.StateProcessing
	return view, ok && err == nil, err
}

// Renew implements [idempotent.Store].
func (s *Store) Renew(ctx context.Context, id idempotent.ID, owner int64, lease time.Duration) (bool, error) {
	conn, release, err := s.acquireForLease(ctx, renewPatience)
	if err != nil {
		return false, explain(err)
	}
	defer release()
	var n int64
	err = exchange(ctx, conn, func(q *db.Queries) {
		_ = q.Durable(ctx)
		n, _ = q.Renew(ctx, db.RenewParams{Scope: id.Scope, Key: id.Key, Owner: owner, Lease: lease.Microseconds()})
	})
	return n == 1 && err == nil, err
}

// Sweep implements [idempotent.Store].
func (s *Store) Sweep(ctx context.Context, limit int) (int, error) {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return 0, explain(err)
	}
	defer conn.Release()
	var n int64
	err = exchange(ctx, conn.Conn(), func(q *db.Queries) { n, _ = q.Sweep(ctx, int32(limit)) })
	return int(n), err
}

// update returns zero times if no row matched.
func update(ctx context.Context, q *db.Queries, w idempotent.Write) db.UpdateRow {
	r := &w.Record
	_ = q.Durable(ctx)
	times, _ := q.Update(ctx, db.UpdateParams{
		Scope: w.ID.Scope, Key: w.ID.Key, Lock: lockID(w.ID), Expect: w.Expect, CreatedAt: optional(r.CreatedAt), Ttl: w.TTL.Microseconds(),
		Revision: r.Revision, Owner: r.Owner, Status: int32(r.Status), Operation: r.Operation, State: string(r.State),
		Label: r.Label, RequestHash: r.Hash, Body: r.Body, Detail: r.Detail,
	})
	return times
}

func read(ctx context.Context, q *db.Queries, id idempotent.ID) idempotent.View {
	row, err := q.Get(ctx, db.GetParams{Scope: id.Scope, Key: id.Key})
	if err != nil {
		return idempotent.View{}
	}
	r := &row.IdempotencyRecord
	return idempotent.View{Now: row.Now, Record: &idempotent.Record{
		State: idempotent.State(r.State), Operation: r.Operation, Hash: r.RequestHash, Revision: r.Revision, Owner: r.Owner,
		Label: r.Label, Status: int(r.Status), Body: r.Body, Detail: r.Detail,
		CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt, ExpiresAt: r.ExpiresAt,
	}}
}

func optional(t time.Time) pgtype.Timestamptz {
	return pgtype.Timestamptz{Time: t, Valid: !t.IsZero()}
}

// lockID must agree between the releases that share a table. A collision costs
// one needless in-progress answer.
func lockID(id idempotent.ID) int64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(id.Scope + "\x00" + id.Key))
	return int64(h.Sum64())
}

func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

func explain(err error) error {
	const undefinedTable = "42P01"
	switch {
	case err == nil:
		return nil
	case sqlState(err) == undefinedTable:
		return fmt.Errorf("pgstore: call Store.Migrate, or apply the migration that idemgen -sqlc wrote: %w", err)
	}
	return fmt.Errorf("pgstore: %w", err)
}
