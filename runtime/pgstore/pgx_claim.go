package pgstore

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Claim implements [storage.TxStore].
func (s *Store) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[pgx.Tx], storage.View, error) {
	t, err := s.newTx(ctx, claim.ID.Scope, o)
	if err != nil {
		return nil, storage.View{}, explain(err)
	}
	// Start with what is cheapest for a retry, or for a new key.
	var view storage.View
	if s.recent.Add(claim.ID) {
		view, err = t.database.read(ctx, t.pgxSession, claim.ID)
	} else if !t.serializable() {
		view, err = t.claimNew(ctx, claim.ID)
	}
	if err == nil && !t.claimed && !view.Locked && view.Vacant() {
		view, err = t.claim(ctx, claim.ID)
	}
	if err == nil && t.claimed {
		tx, err := t.start(ctx)
		return tx, view, err
	}
	t.release()
	return nil, view, explain(err)
}

func (t *tx) serializable() bool {
	level := t.options.Isolation
	return level == sql.LevelSerializable || level == sql.LevelDefault && t.database.settings.Load().Isolation == "serializable"
}

// claimNew takes a key that has no record, in one round trip. If it cannot, it
// reads the record on its way out.
func (t *tx) claimNew(ctx context.Context, id storage.ID) (view storage.View, err error) {
	var locked, found bool
	entry := t.entry(id)
	err = t.send(ctx, func(b *batch, q *db.Queries) {
		locked = t.enter(ctx, b, entry)
		found, _ = q.Probe(ctx, db.ProbeParams{Scope: id.Scope, Key: id.Key})
	})
	if t.claimed = !locked && !found; err != nil || t.claimed {
		return view, err
	}
	err = t.send(ctx, func(b *batch, q *db.Queries) {
		view = read(ctx, q, id)
		b.command(ctx, "ROLLBACK")
	})
	view.Locked = locked
	return view, err
}

// claim takes a key that is vacant, in one round trip.
//
// A serializable transaction must not read the record at all: that would lock
// the gap where it belongs, and fail the inserts of neighbouring keys. It is
// read just before, and the unique key covers what that misses.
func (t *tx) claim(ctx context.Context, id storage.ID) (view storage.View, err error) {
	entry, readFirst := t.entry(id), t.serializable()
	err = t.send(ctx, func(b *batch, q *db.Queries) {
		if readFirst {
			b.command(ctx, beginReadCommitted)
			view = read(ctx, q, id)
			b.command(ctx, "COMMIT")
		}
		locked := t.enter(ctx, b, entry)
		if !readFirst {
			view = read(ctx, q, id)
		}
		view.Locked = locked
	})
	if t.claimed = !view.Locked && view.Vacant(); err == nil && !t.claimed {
		_ = t.rollback(ctx) // the view stands either way
	}
	return view, err
}

func (t *tx) entry(id storage.ID) entry {
	return t.database.entry(t.options, pgtype.Int8{Int64: lockID(id), Valid: true})
}
