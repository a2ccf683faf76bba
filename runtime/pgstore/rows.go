package pgstore

import (
	"context"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// The functions here are parts of scripts, whose runner reports their errors.

// insert reports whether it wrote the record.
func insert(ctx context.Context, q *db.Queries, w idempotent.Write) bool {
	r := &w.Record
	times, _ := q.Insert(ctx, db.InsertParams{
		Scope: w.ID.Scope, Key: w.ID.Key, Lock: lockID(w.ID), CreatedAt: optional(r.CreatedAt), Ttl: w.TTL.Microseconds(),
		Revision: r.Revision, Owner: r.Owner, Status: int32(r.Status), Operation: r.Operation, State: string(r.State),
		Label: r.Label, RequestHash: r.Hash, Body: r.Body, Detail: r.Detail,
	})
	return !times.UpdatedAt.IsZero()
}

// update returns zero times if no row matched.
func update(ctx context.Context, q *db.Queries, w idempotent.Write) db.UpdateRow {
	r := &w.Record
	times, _ := q.Update(ctx, db.UpdateParams{
		Scope: w.ID.Scope, Key: w.ID.Key, Lock: lockID(w.ID), Expect: w.Expect, CreatedAt: optional(r.CreatedAt), Ttl: w.TTL.Microseconds(),
		Revision: r.Revision, Owner: r.Owner, Status: int32(r.Status), Operation: r.Operation, State: string(r.State),
		Label: r.Label, RequestHash: r.Hash, Body: r.Body, Detail: r.Detail,
	})
	return times
}

func updateDurably(ctx context.Context, q *db.Queries, w idempotent.Write) db.UpdateRow {
	_ = q.Durable(ctx)
	return update(ctx, q, w)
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

func finishParams(w *idempotent.Write, began time.Time) db.FinishParams {
	r := &w.Record
	return db.FinishParams{
		Scope: w.ID.Scope, Key: w.ID.Key, Began: began, Ttl: w.TTL.Microseconds(),
		Revision: r.Revision, Owner: r.Owner, Status: int32(r.Status), Operation: r.Operation, State: string(r.State),
		Label: r.Label, RequestHash: r.Hash, Body: r.Body, Detail: r.Detail,
	}
}
