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
	d, err := s.pick(ctx, scope)
	if err != nil {
		return nil, explain(err)
	}
	return begin(ctx, d, o, nil, nil)
}

// Claim implements [storage.TxStore].
func (s *Store) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[pgx.Tx], storage.View, error) {
	tx, views, err := s.ClaimAll(ctx, []storage.Write{claim}, o)
	return tx, views[0], err
}

// ClaimAll implements [storage.BatchStore].
func (s *Store) ClaimAll(ctx context.Context, claims []storage.Write, o storage.TxOptions) (storage.BatchTx[pgx.Tx], []storage.View, error) {
	views := make([]storage.View, len(claims))
	d, err := s.pickForClaims(ctx, claims)
	if err != nil {
		return nil, views, explain(err)
	}
	if len(claims) == 1 {
		guess := s.recent.Guess(claims[0].ID)
		defer func() { guess.Learn(views[0].Record != nil) }()
		if guess.Likely { // a retry needs only one plain read
			if views[0], err = d.lookup(ctx, claims[0].ID); err != nil || !views[0].Vacant() {
				return nil, views, explain(err)
			}
		}
	}
	tx, err := begin(ctx, d, o, claims, views)
	return tx, views, err
}

// begin fills in views, and returns a transaction unless all of claims are taken.
func begin(ctx context.Context, d *database[*pgxSession], o storage.TxOptions, claims []storage.Write, views []storage.View) (storage.BatchTx[pgx.Tx], error) {
	s, err := d.open(ctx, 0)
	if err != nil {
		return nil, explain(err)
	}
	t := &tx{pgxSession: s, transaction: d.transaction(o)}
	return t.admit(ctx, claims, views, t.claim(ctx, claims, views))
}

// admit hands t over to the method, or ends it, by what its claim has found.
func (t *tx) admit(ctx context.Context, claims []storage.Write, views []storage.View, err error) (storage.BatchTx[pgx.Tx], error) {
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
	t.release()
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
	readFirst := len(claims) > 0 && t.isSerializable()
	return t.send(ctx, func(b *batch, q *db.Queries) {
		if readFirst {
			b.command(ctx, beginReadCommitted)
			readAll(ctx, q, claims, views)
			b.command(ctx, "COMMIT")
		}
		b.command(ctx, beginCommands[level])
		if t.lock(ctx, q, claims, views); !readFirst {
			readAll(ctx, q, claims, views)
		}
	})
}

func (t *tx) isSerializable() bool {
	level := t.options.Isolation
	return level == sql.LevelSerializable || level == sql.LevelDefault && t.known.Isolation == "serializable"
}

func (t *tx) lock(ctx context.Context, q *db.Queries, claims []storage.Write, views []storage.View) {
	t.enter(ctx, q, claims)
	for i, claim := range claims {
		if views[i].Locked = t.entered.Refused; i > 0 {
			views[i].Locked, _ = q.LockRefused(ctx, lockID(claim.ID))
		}
	}
}

func readAll(ctx context.Context, q *db.Queries, claims []storage.Write, views []storage.View) {
	for i, claim := range claims {
		view := read(ctx, q, claim.ID)
		views[i].Record, views[i].Now = view.Record, view.Now
	}
}
