package pgstore

import (
	"context"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// The functions here are parts of scripts, whose runner reports their errors.

// put applies w, and returns the view of the record as written, or an empty one.
func put(ctx context.Context, q *db.Queries, w storage.Write) storage.View {
	r := w.Record
	var times db.UpdateRow
	if w.Expect == 0 {
		inserted, _ := q.Insert(ctx, db.InsertParams{
			Scope: w.ID.Scope, Key: w.ID.Key, Lock: lockID(w.ID), CreatedAt: optional(r.CreatedAt), Ttl: w.TTL.Microseconds(),
			Revision: r.Revision, Owner: r.Owner, Status: int32(r.Status), Operation: r.Operation, State: string(r.State),
			Label: r.Label, RequestHash: r.Hash, Body: r.Body, Detail: r.Detail,
		})
		times = db.UpdateRow(inserted)
	} else {
		times, _ = q.Update(ctx, db.UpdateParams{
			Scope: w.ID.Scope, Key: w.ID.Key, Lock: lockID(w.ID), Expect: w.Expect, CreatedAt: optional(r.CreatedAt), Ttl: w.TTL.Microseconds(),
			Revision: r.Revision, Owner: r.Owner, Status: int32(r.Status), Operation: r.Operation, State: string(r.State),
			Label: r.Label, RequestHash: r.Hash, Body: r.Body, Detail: r.Detail,
		})
	}
	if times.UpdatedAt.IsZero() {
		return storage.View{}
	}
	return written(r, times)
}

// largeBody is where the time that PostgreSQL's default compression takes starts to show.
const largeBody = 2 << 10

// compressFast comes before the write of w, in its transaction.
func (d *database) compressFast(ctx context.Context, q *db.Queries, w *storage.Write) {
	if len(w.Record.Body) > largeBody && d.hasLZ4.Load() {
		_ = q.UseLZ4(ctx)
	}
}

func written(r storage.Record, times db.UpdateRow) storage.View {
	r.CreatedAt, r.UpdatedAt, r.ExpiresAt = times.CreatedAt, times.UpdatedAt, times.ExpiresAt
	return storage.View{Record: &r, Now: times.UpdatedAt}
}

func read(ctx context.Context, q *db.Queries, id storage.ID) storage.View {
	row, err := q.Get(ctx, db.GetParams{Scope: id.Scope, Key: id.Key})
	if err != nil {
		return storage.View{}
	}
	return viewOf(row.IdempotencyRecord, row.Now)
}

func viewOf(r db.IdempotencyRecord, now time.Time) storage.View {
	return storage.View{Now: now, Record: &storage.Record{
		State: storage.State(r.State), Operation: r.Operation, Hash: r.RequestHash, Revision: r.Revision, Owner: r.Owner,
		Label: r.Label, Status: int(r.Status), Body: r.Body, Detail: r.Detail,
		CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt, ExpiresAt: r.ExpiresAt,
	}}
}

func optional(t time.Time) pgtype.Timestamptz {
	return pgtype.Timestamptz{Time: t, Valid: !t.IsZero()}
}

// lockTag starts every lock ID, so that an operator can tell them from the
// service's own in pg_locks.
const lockTag = 0x1de4

// lockID must agree between the releases that share a table. A collision costs
// one needless in-progress answer.
func lockID(id storage.ID) int64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(id.Scope + "\x00" + id.Key))
	return lockTag<<48 | int64(h.Sum64()>>16)
}

func finishParams(w storage.Write, began time.Time) db.FinishParams {
	r := &w.Record
	return db.FinishParams{
		Scope: w.ID.Scope, Key: w.ID.Key, Began: began, Ttl: w.TTL.Microseconds(),
		Revision: r.Revision, Owner: r.Owner, Status: int32(r.Status), Operation: r.Operation, State: string(r.State),
		Label: r.Label, RequestHash: r.Hash, Body: r.Body, Detail: r.Detail,
	}
}
