package mysqlstore

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/mysqlstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Get implements [storage.Store].
func (s *Store) Get(ctx context.Context, id storage.ID) (storage.View, error) {
	view, err := s.get(ctx, id, 0)
	return view, explain(err)
}

func (s *Store) get(ctx context.Context, id storage.ID, patience time.Duration) (view storage.View, err error) {
	err = s.use(ctx, patience, func(c *session) error {
		if view, err = c.read(ctx, id); err != nil || !view.Vacant() {
			return err
		}
		if view.Locked, err = c.isClaimed(ctx, id, view.Record == nil); err == nil && !view.Locked {
			view, err = c.read(ctx, id) // a transaction may have committed between the two
		}
		return err
	})
	return view, err
}

// isClaimed reports whether a transaction has the key. One that is committing has freed
// its named lock, but still has the row.
func (c *session) isClaimed(ctx context.Context, id storage.ID, isNew bool) (bool, error) {
	locked, err := c.queries().Locked(ctx, c.lockName(id))
	if err != nil || locked || !isNew {
		return locked, err
	}
	err = c.queries().TryRow(ctx, db.TryRowParams{Scope: id.Scope, RecordKey: id.Key})
	if number(err) == lockWaitTimeout || number(err) == lockNotFree {
		return true, nil
	}
	return false, err
}

func (c *session) read(ctx context.Context, id storage.ID) (storage.View, error) {
	row, err := c.queries().Get(ctx, db.GetParams{Scope: id.Scope, RecordKey: id.Key})
	if errors.Is(err, sql.ErrNoRows) {
		return storage.View{}, nil
	} else if err != nil {
		return storage.View{}, err
	}
	return viewOf(row.IdempotencyRecord, row.Now), nil
}

func viewOf(r db.IdempotencyRecord, now int64) storage.View {
	return storage.View{Now: time.UnixMicro(now), Record: &storage.Record{
		State: storage.State(r.State), Operation: r.Operation, Hash: r.RequestHash, Revision: r.Revision, Owner: r.Owner,
		Label: r.Label, Status: int(r.Status), Body: r.Body, Detail: r.Detail,
		CreatedAt: time.UnixMicro(r.CreatedAt), UpdatedAt: time.UnixMicro(r.UpdatedAt), ExpiresAt: time.UnixMicro(r.ExpiresAt),
	}}
}

// Renew implements [storage.Store].
func (s *Store) Renew(ctx context.Context, id storage.ID, owner int64, lease time.Duration) (ok bool, err error) {
	err = s.use(ctx, sqltx.RenewPatience, func(c *session) error {
		n, err := c.queries().Renew(ctx, db.RenewParams{Scope: id.Scope, RecordKey: id.Key, Owner: owner, Lease: lease.Microseconds()})
		if ok = n == 1; ok {
			c.lease = max(c.lease, lease)
		}
		return err
	})
	return ok, explain(err)
}
