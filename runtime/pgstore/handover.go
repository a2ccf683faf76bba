package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// How often and for how long a connection passes between callers before the pool gets it
// back, for its other users and its own upkeep.
const (
	maxHandovers    = 16
	maxHandoverTime = 250 * time.Millisecond
)

// A successor is the transaction that begins in the round trip of another's commit.
type successor struct {
	tx     *tx
	claims []storage.Write
	views  []storage.View
	begun  bool
}

// CommitAndClaim implements [storage.HandoverStore].
func (s *Store) CommitAndClaim(ctx context.Context, current storage.Tx[pgx.Tx], w *storage.Write, claim storage.Write, o storage.TxOptions) (storage.Handover[pgx.Tx], error) {
	t, ok := current.(*tx)
	if !ok || !t.mayHandOver() || s.recent.Likely(claim.ID) {
		return nil, current.Commit(ctx, w)
	}
	next := &successor{tx: &tx{pgxSession: t.pgxSession, transaction: t.database.transaction(o)}, claims: []storage.Write{claim}, views: make([]storage.View, 1)}
	if beginCommands[o.Isolation] != "" && !next.tx.isSerializable() {
		t.next = next
	}
	if err := t.Commit(ctx, w); !next.begun {
		return nil, err
	}
	if t.handovers++; t.handovers == 1 {
		t.firstHandover = time.Now()
	}
	return func(ctx context.Context) (storage.Tx[pgx.Tx], storage.View, error) {
		s.recent.Guess(claim.ID).Learn(next.views[0].Record != nil)
		tx, err := next.tx.admit(ctx, next.claims, next.views, nil)
		return tx, next.views[0], err
	}, nil
}

// mayHandOver is false for a transaction that holds no key. Its commit has no need of our
// table, and must not wait or fail while the successor's statements are prepared.
func (t *tx) mayHandOver() bool {
	return t.driver.shares() && !t.driver.simple && t.held != nil && !t.guard.bypassed.Load() &&
		(t.handovers == 0 || t.handovers < maxHandovers && time.Since(t.firstHandover) < maxHandoverTime)
}

// script follows the COMMIT.
func (n *successor) script(ctx context.Context, b *batch, q *db.Queries) {
	b.command(ctx, beginCommands[n.tx.options.Isolation])
	_ = q.TakeTable(ctx)
	n.tx.lock(ctx, q, n.claims, n.views)
	readAll(ctx, q, n.claims, n.views)
}

// leave gives the connection back after a commit, unless a successor has it now.
func (t *tx) leave(ctx context.Context, committed bool) {
	if t.next != nil && t.next.begun {
		if t.next.begun = committed && !t.conn.IsClosed(); t.next.begun {
			return
		}
		_ = t.rollback(ctx) // if this fails, the pool destroys the connection
	}
	t.release()
}
