package pgstore

import (
	"context"
	"database/sql"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/guard"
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
	tx    *tx
	begun bool
}

// commitAndClaim is for the stores on a pgx pool, which alone implement [storage.HandoverStore].
func (s *transactions[TX]) commitAndClaim(ctx context.Context, current storage.Tx[TX], w *storage.Write, claim storage.Write, o storage.TxOptions) (storage.Handover[TX], error) {
	var t *tx
	if guarded, ok := current.(interface{ Dialect() guard.Dialect }); ok {
		t, _ = guarded.Dialect().(*tx)
	}
	if t == nil || !t.mayHandOver() {
		return nil, current.Commit(ctx, w)
	}
	next := &successor{tx: t.database.newTx(o, []storage.Write{claim}, make([]storage.View, 1))}
	if next.tx.session = t.session; next.tx.level() == sql.LevelReadCommitted {
		t.next = next
	}
	if err := current.Commit(ctx, w); !next.begun {
		return nil, err
	}
	if t.handovers++; t.handovers == 1 {
		t.firstHandover = time.Now()
	}
	return func(ctx context.Context) (storage.Tx[TX], storage.View, error) {
		if admitted, err := next.tx.admit(ctx, nil); admitted == nil {
			return nil, next.tx.views[0], explain(err)
		}
		handle, err := s.start(ctx, next.tx)
		return handle, next.tx.views[0], err
	}, nil
}

// mayHandOver is false for a transaction that holds no key. Its commit has no need of our
// table, and must not wait or fail while the successor's statements are prepared.
func (t *tx) mayHandOver() bool {
	pool, ok := t.database.pool.(*pgxPool)
	return ok && !pool.hooked && !pool.simple && t.held != nil && !t.bypassed.Load() &&
		(t.handovers == 0 || t.handovers < maxHandovers && time.Since(t.firstHandover) < maxHandoverTime)
}

// script follows the COMMIT.
func (n *successor) script(ctx context.Context, b db.DBTX, q *db.Queries) {
	command(ctx, b, beginReadCommitted)
	_ = q.TakeTable(ctx)
	n.tx.enter(ctx, q)
}

// leave gives the connection back after a commit, unless a successor has it now.
func (t *tx) leave() {
	if t.next == nil || !t.next.begun {
		t.release()
	}
}
