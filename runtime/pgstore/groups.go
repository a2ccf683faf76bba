package pgstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// isRefused reports whether the database undid a statement, which may be the fault of
// one member. An error that ends the connection may come after the commit.
func isRefused(err error) bool {
	var report *pgconn.PgError
	return errors.As(err, &report) && report.SeverityUnlocalized == "ERROR"
}

// Read implements [group.Records].
func (d *database) Read(ctx context.Context, ids []storage.ID) (map[storage.ID]storage.View, error) {
	found := make(map[storage.ID]storage.View, len(ids))
	if len(ids) == 1 {
		return found, d.ask(ctx, func(q *db.Queries) { found[ids[0]] = read(ctx, q, ids[0]) })
	}
	var p db.GetGroupParams
	for _, id := range ids {
		p.Scopes, p.Keys = append(p.Scopes, id.Scope), append(p.Keys, id.Key)
	}
	return found, d.ask(ctx, func(q *db.Queries) {
		_ = q.EnterGroup(ctx)
		rows, _ := q.GetGroup(ctx, p)
		for _, r := range rows {
			found[storage.ID{Scope: r.Scope, Key: r.Key}] = viewOf(db.IdempotencyRecord{
				CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt, ExpiresAt: r.ExpiresAt, Revision: r.Revision, Owner: r.Owner, Status: r.Status,
				Operation: r.Operation, State: r.State, Label: r.Label, RequestHash: r.RequestHash, Body: r.Body, Detail: r.Detail,
			}, r.Now)
		}
	})
}

// WriteAll implements [group.Records].
func (d *database) WriteAll(ctx context.Context, updates bool, depart func() []storage.Write) (map[int64]storage.View, error) {
	s, err := d.open(ctx, sqltx.Patience(updates))
	if err != nil {
		return nil, err
	}
	defer s.release()
	ws := depart()
	if len(ws) == 0 {
		return nil, nil
	}
	var p db.UpdateGroupParams
	for i := range ws {
		addWrite(&p, &ws[i])
	}
	times := make(map[int64]db.UpdateRow, len(ws))
	err = d.durably(ctx, s, func(q *db.Queries) {
		_ = q.EnterGroup(ctx)
		for _, row := range applyGroup(ctx, q, p, updates) {
			times[row.Revision] = db.UpdateRow{CreatedAt: row.CreatedAt, UpdatedAt: row.UpdatedAt, ExpiresAt: row.ExpiresAt}
		}
	})
	if isRefused(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	stored := make(map[int64]storage.View, len(times))
	for _, w := range ws {
		if at, ok := times[w.Record.Revision]; ok {
			stored[w.Record.Revision] = written(w.Record, at)
		}
	}
	return stored, nil
}

func applyGroup(ctx context.Context, q *db.Queries, p db.UpdateGroupParams, updates bool) (rows []db.UpdateGroupRow) {
	if updates {
		rows, _ = q.UpdateGroup(ctx, p)
		return rows
	}
	inserted, _ := q.InsertGroup(ctx, db.InsertGroupParams{
		Created: p.Created, Ttls: p.Ttls, Revisions: p.Revisions, Owners: p.Owners, Statuses: p.Statuses, Scopes: p.Scopes, Keys: p.Keys,
		Operations: p.Operations, States: p.States, Labels: p.Labels, Hashes: p.Hashes, Bodies: p.Bodies, Details: p.Details, Locks: p.Locks,
	})
	for _, row := range inserted {
		rows = append(rows, db.UpdateGroupRow(row))
	}
	return rows
}

func addWrite(p *db.UpdateGroupParams, w *storage.Write) {
	r, created := &w.Record, int64(0)
	if !r.CreatedAt.IsZero() {
		created = r.CreatedAt.UnixMicro()
	}
	p.Scopes, p.Keys, p.Locks, p.Expects = append(p.Scopes, w.ID.Scope), append(p.Keys, w.ID.Key), append(p.Locks, lockID(w.ID)), append(p.Expects, w.Expect)
	p.Created, p.Ttls = append(p.Created, created), append(p.Ttls, w.TTL.Microseconds())
	p.Revisions, p.Owners, p.Statuses = append(p.Revisions, r.Revision), append(p.Owners, r.Owner), append(p.Statuses, int32(r.Status))
	p.Operations, p.States, p.Labels = append(p.Operations, r.Operation), append(p.States, string(r.State)), append(p.Labels, r.Label)
	p.Hashes, p.Bodies, p.Details = append(p.Hashes, r.Hash), append(p.Bodies, r.Body), append(p.Details, r.Detail)
}
