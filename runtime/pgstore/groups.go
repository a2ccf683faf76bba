package pgstore

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/internal/group"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// groups are a database's queues. Updates have their own, because they may take a
// spare connection and claims may not.
type groups struct {
	reads            group.Queue[*groupRead]
	inserts, updates group.Queue[*groupWrite]
}

type groupRead struct {
	id   storage.ID
	view storage.View
	err  error
}

// A groupWrite that has neither a record nor an error was not applied.
type groupWrite struct {
	storage.Write
	view storage.View
	err  error
	// decided is set by the group as it sends the write, or by the caller as it leaves.
	decided atomic.Bool
}

func newDatabase[S session](drv driver[S]) *database[S] {
	d := &database[S]{driver: drv}
	d.reads.Send, d.inserts.Send, d.updates.Send = d.readGroup, d.writeGroup, d.writeGroup
	return d
}

// isRefused reports whether the database undid a statement, which may be the fault of
// one member. An error that ends the connection may come after the commit.
func isRefused(err error) bool {
	var report *pgconn.PgError
	return errors.As(err, &report) && report.SeverityUnlocalized == "ERROR"
}

// lookup reads a record, together with other callers' if there are many.
func (d *database[S]) lookup(ctx context.Context, id storage.ID) (storage.View, error) {
	if !d.shares() {
		return d.lookupAlone(ctx, id)
	}
	r, alone := &groupRead{id: id}, false
	if err := d.reads.Do(ctx, r, func() { alone = true; r.view, r.err = d.lookupAlone(ctx, id) }); err != nil {
		return storage.View{}, err
	}
	if !alone && isRefused(r.err) {
		return d.lookupAlone(ctx, id)
	}
	return r.view, r.err
}

// Peek implements [storage.PeekStore].
func (r *records[S]) Peek(ctx context.Context, id storage.ID) (view storage.View, err error) {
	if !r.recent.Likely(id) {
		return view, nil
	}
	d, err := r.pick(ctx, id.Scope)
	if err == nil && d.shares() {
		view, err = d.lookup(ctx, id)
	}
	if !view.Vacant() {
		r.recent.Guess(id).Learn(true)
	}
	return view, explain(err)
}

func (d *database[S]) lookupAlone(ctx context.Context, id storage.ID) (storage.View, error) {
	s, err := d.open(ctx, 0)
	if err != nil {
		return storage.View{}, err
	}
	defer s.release()
	return d.read(ctx, s, id)
}

func (d *database[S]) readGroup(ctx context.Context, reads []*groupRead) {
	var p db.GetGroupParams
	for _, r := range reads {
		p.Scopes, p.Keys = append(p.Scopes, r.id.Scope), append(p.Keys, r.id.Key)
	}
	var rows []db.GetGroupRow
	s, err := d.open(ctx, 0)
	if err == nil {
		err = d.single(ctx, s, func(q *db.Queries) {
			_ = q.EnterGroup(ctx)
			rows, _ = q.GetGroup(ctx, p)
		})
		s.release()
	}
	// A key has a row for each of its readers, so no two share a record's memory.
	found := make(map[storage.ID][]storage.View, len(rows))
	for _, r := range rows {
		id := storage.ID{Scope: r.Scope, Key: r.Key}
		found[id] = append(found[id], viewOf(db.IdempotencyRecord{
			CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt, ExpiresAt: r.ExpiresAt, Revision: r.Revision, Owner: r.Owner, Status: r.Status,
			Operation: r.Operation, State: r.State, Label: r.Label, RequestHash: r.RequestHash, Body: r.Body, Detail: r.Detail,
		}, r.Now))
	}
	for _, r := range reads {
		views := found[r.id]
		if r.err = err; len(views) > 0 {
			r.view, found[r.id] = views[0], views[1:]
		}
	}
}

// swap applies w, together with other callers' writes if there are many.
func (d *database[S]) swap(ctx context.Context, w storage.Write) (view storage.View, ok bool, err error) {
	if !d.shares() || len(w.Record.Body)+len(w.Record.Detail) > group.MaxBytes {
		return d.swapAlone(ctx, w)
	}
	queue, member, alone := &d.inserts, &groupWrite{Write: w}, false
	if w.Expect != 0 {
		queue = &d.updates
	}
	switch left := queue.Do(ctx, member, func() { alone = true; view, ok, err = d.swapAlone(ctx, w) }); {
	case left != nil && !member.decided.Swap(true):
		return view, false, storage.NotSent(left)
	case left != nil:
		return view, false, left
	case alone:
		return view, ok, err
	case member.err != nil || member.view.Record != nil:
		return member.view, member.err == nil, member.err
	}
	if view, err = d.lookup(ctx, w.ID); err != nil || view.Revision() != w.Expect && !view.Vacant() {
		return view, false, storage.NotSent(err)
	}
	return d.swapAlone(ctx, w)
}

// writeGroup makes one commit of writes, which are all inserts or all updates.
func (d *database[S]) writeGroup(ctx context.Context, writes []*groupWrite) {
	s, err := d.open(ctx, patienceFor(writes[0].Expect))
	if err != nil {
		for _, w := range writes {
			w.err = storage.NotSent(err)
		}
		return
	}
	defer s.release()
	// Nobody would finish the claim of a caller who left during the wait for the pool.
	if writes = slices.DeleteFunc(writes, func(w *groupWrite) bool { return w.decided.Swap(true) }); len(writes) == 0 {
		return
	}
	var p db.UpdateGroupParams
	byRevision := make(map[int64]*groupWrite, len(writes))
	for _, w := range writes {
		if byRevision[w.Record.Revision] == nil {
			byRevision[w.Record.Revision] = w
			addWrite(&p, &w.Write)
		}
	}
	rows, err := d.applyGroup(ctx, s, p)
	for _, row := range rows {
		w := byRevision[row.Revision]
		w.view = written(w.Record, db.UpdateRow{CreatedAt: row.CreatedAt, UpdatedAt: row.UpdatedAt, ExpiresAt: row.ExpiresAt})
	}
	for _, w := range writes {
		w.err = err
	}
}

// applyGroup returns no rows and no error if the database refused the statement.
func (d *database[S]) applyGroup(ctx context.Context, s S, p db.UpdateGroupParams) ([]db.UpdateGroupRow, error) {
	var rows []db.UpdateGroupRow
	err := d.commitOne(ctx, s, func(ctx context.Context, q *db.Queries) {
		if _ = q.EnterGroup(ctx); p.Expects[0] != 0 {
			rows, _ = q.UpdateGroup(ctx, p)
			return
		}
		inserted, _ := q.InsertGroup(ctx, db.InsertGroupParams{
			Created: p.Created, Ttls: p.Ttls, Revisions: p.Revisions, Owners: p.Owners, Statuses: p.Statuses, Scopes: p.Scopes, Keys: p.Keys,
			Operations: p.Operations, States: p.States, Labels: p.Labels, Hashes: p.Hashes, Bodies: p.Bodies, Details: p.Details, Locks: p.Locks,
		})
		for _, row := range inserted {
			rows = append(rows, db.UpdateGroupRow(row))
		}
	})
	switch {
	case err == nil:
		return rows, nil
	case isRefused(err):
		return nil, nil
	}
	return nil, err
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

// patienceFor returns how long a write that expects that revision waits for the pool.
func patienceFor(expect int64) time.Duration {
	if expect == 0 {
		return 0
	}
	return finishPatience
}
