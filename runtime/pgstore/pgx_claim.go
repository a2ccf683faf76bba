package pgstore

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Begin implements [storage.TxStore].
func (s *Store) Begin(ctx context.Context, scope string, o storage.TxOptions) (storage.Tx[pgx.Tx], error) {
	d, session, err := s.acquire(ctx, scope, 0)
	if err != nil {
		return nil, explain(err)
	}
	t := &tx{pgxSession: session, database: d, options: o, entry: d.entry(o)}
	return t.start(ctx, t.send(ctx, func(b *batch, q *db.Queries) { t.enter(ctx, b, q, pgtype.Int8{}) }))
}

// Claim implements [storage.TxStore].
func (s *Store) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[pgx.Tx], storage.View, error) {
	tx, views, err := s.ClaimAll(ctx, []storage.Write{claim}, o)
	return tx, views[0], err
}

// ClaimAll implements [storage.BatchStore].
func (s *Store) ClaimAll(ctx context.Context, claims []storage.Write, o storage.TxOptions) (storage.BatchTx[pgx.Tx], []storage.View, error) {
	views := make([]storage.View, len(claims))
	d, session, err := s.acquireForClaims(ctx, claims)
	if err != nil {
		return nil, views, explain(err)
	}
	// One key starts with what is cheapest for a retry, or for a new key.
	if len(claims) == 1 && s.recent.Add(claims[0].ID) {
		if views[0], err = d.read(ctx, session, claims[0].ID); err != nil || !views[0].Vacant() {
			session.release()
			return nil, views, explain(err)
		}
	}
	t := &tx{pgxSession: session, database: d, options: o, entry: d.entry(o)}
	if len(claims) == 1 && views[0].Record == nil && !t.serializable() {
		views[0], err = t.claimNew(ctx, claims)
	}
	if err == nil && t.held == nil && (len(claims) > 1 || views[0].Free()) {
		err = t.claim(ctx, claims, views)
	}
	if err == nil && t.held == nil {
		t.release()
		return nil, views, nil
	}
	tx, err := t.start(ctx, err)
	return tx, views, err
}

func (t *tx) serializable() bool {
	level := t.options.Isolation
	return level == sql.LevelSerializable || level == sql.LevelDefault && t.database.settings.Load().Isolation == "serializable"
}

// enter is the part of a script that begins. It reports whether another holds
// the lock. The record must be read by a later statement, so as to see what the
// lock's last holder committed.
func (t *tx) enter(ctx context.Context, b *batch, q *db.Queries, lock pgtype.Int8) (locked bool) {
	if level := t.options.Isolation; level == sql.LevelDefault {
		b.command(ctx, "BEGIN")
	} else {
		b.command(ctx, "BEGIN ISOLATION LEVEL "+level.String()) // the server names a level that it lacks
	}
	t.entered = t.database.enter(ctx, q, t.entry, lock)
	return t.entered.Refused
}

// claimNew takes one key that has no record, in one round trip. If it cannot, it
// reads the record on its way out.
func (t *tx) claimNew(ctx context.Context, claims []storage.Write) (view storage.View, err error) {
	var locked, found bool
	id := claims[0].ID
	err = t.send(ctx, func(b *batch, q *db.Queries) {
		locked = t.enter(ctx, b, q, pgtype.Int8{Int64: lockID(id), Valid: true})
		found, _ = q.Probe(ctx, db.ProbeParams{Scope: id.Scope, Key: id.Key})
	})
	if err != nil || !locked && !found {
		t.held = claims
		return view, err
	}
	err = t.send(ctx, func(b *batch, q *db.Queries) {
		view = read(ctx, q, id)
		b.command(ctx, "ROLLBACK")
	})
	view.Locked = locked
	return view, err
}

// claim takes the keys that are free, in one round trip.
//
// A serializable transaction must not read a record at all: that would lock the
// gap where it belongs, and fail the inserts of neighbouring keys. It is read just
// before, and the unique key covers what that misses.
func (t *tx) claim(ctx context.Context, claims []storage.Write, views []storage.View) error {
	readFirst := t.serializable()
	readAll := func(q *db.Queries) {
		for i, claim := range claims {
			view := read(ctx, q, claim.ID)
			views[i].Record, views[i].Now = view.Record, view.Now
		}
	}
	err := t.send(ctx, func(b *batch, q *db.Queries) {
		if readFirst {
			b.command(ctx, beginReadCommitted)
			readAll(q)
			b.command(ctx, "COMMIT")
		}
		views[0].Locked = t.enter(ctx, b, q, pgtype.Int8{Int64: lockID(claims[0].ID), Valid: true})
		for i := 1; i < len(claims); i++ {
			views[i].Locked, _ = q.LockRefused(ctx, lockID(claims[i].ID))
		}
		if !readFirst {
			readAll(q)
		}
	})
	if t.held = sqltx.Free(claims, views); err == nil && t.held == nil {
		_ = t.rollback(ctx) // the views stand either way
	}
	return err
}
