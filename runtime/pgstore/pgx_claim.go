package pgstore

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Begin implements [storage.TxStore].
func (s *Store) Begin(ctx context.Context, scope string, o storage.TxOptions) (storage.Tx[pgx.Tx], error) {
	d, session, err := s.acquire(ctx, scope, 0)
	if err != nil {
		return nil, explain(err)
	}
	return begin(ctx, d, session, o, nil, nil)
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
	// A likely retry needs only one plain read.
	if len(claims) == 1 && s.recent.Add(claims[0].ID) {
		if views[0], err = d.read(ctx, session, claims[0].ID); err != nil || !views[0].Vacant() {
			session.release()
			return nil, views, explain(err)
		}
	}
	tx, err := begin(ctx, d, session, o, claims, views)
	return tx, views, err
}

// begin fills in views, and returns a transaction unless all of claims are taken.
func begin(ctx context.Context, d *database[*pgxSession], s *pgxSession, o storage.TxOptions, claims []storage.Write, views []storage.View) (storage.BatchTx[pgx.Tx], error) {
	t := &tx{pgxSession: s, transaction: d.transaction(o)}
	err := t.claim(ctx, claims, views)
	for i, view := range views {
		if view.Free() {
			t.held = append(t.held, claims[i])
		}
	}
	switch {
	case err != nil:
	case len(claims) > 0 && t.held == nil:
		_ = t.rollback(ctx) // the views stand either way
	case t.entered.ReadOnly:
		_, err = t.conn.Close(ctx), errReadOnly // a new connection may reach the primary
	default:
		return t.start(), nil
	}
	s.release()
	return nil, explain(err)
}

var beginCommands = map[sql.IsolationLevel]string{
	sql.LevelDefault:        "BEGIN",
	sql.LevelReadCommitted:  beginReadCommitted,
	sql.LevelRepeatableRead: "BEGIN ISOLATION LEVEL REPEATABLE READ",
	sql.LevelSerializable:   "BEGIN ISOLATION LEVEL SERIALIZABLE",
}

// claim begins, tries the keys' locks and reads their records, in one round trip.
// The reads come last, so as to see what a lock's last holder committed.
//
// A serializable transaction must not read a record at all: that would lock the
// gap where it belongs, and fail the inserts of neighbouring keys. It is read just
// before, and the unique key covers what that misses.
func (t *tx) claim(ctx context.Context, claims []storage.Write, views []storage.View) error {
	level := t.options.Isolation
	if beginCommands[level] == "" {
		return fmt.Errorf("PostgreSQL has no isolation level %q", level)
	}
	readFirst := len(claims) > 0 && (level == sql.LevelSerializable || level == sql.LevelDefault && t.known.Isolation == "serializable")
	readAll := func(q *db.Queries) {
		for i, claim := range claims {
			view := read(ctx, q, claim.ID)
			views[i].Record, views[i].Now = view.Record, view.Now
		}
	}
	return t.send(ctx, func(b *batch, q *db.Queries) {
		if readFirst {
			b.command(ctx, beginReadCommitted)
			readAll(q)
			b.command(ctx, "COMMIT")
		}
		b.command(ctx, beginCommands[level])
		t.enter(ctx, q, claims)
		for i, claim := range claims {
			if views[i].Locked = t.entered.Refused; i > 0 {
				views[i].Locked, _ = q.LockRefused(ctx, lockID(claim.ID))
			}
		}
		if !readFirst {
			readAll(q)
		}
	})
}
