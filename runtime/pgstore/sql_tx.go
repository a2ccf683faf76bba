package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A sqlTx cannot stop its method from committing, so it writes the claim before
// the method runs: an early commit then leaves a record that never runs again.
type sqlTx struct {
	*sqlSession
	database *database[*sqlSession]
	inner    *sql.Tx
	cancel   context.CancelFunc
	began    time.Time
	claim    *storage.Write
}

// Begin implements [storage.TxStore].
func (s *SQLStore) Begin(ctx context.Context, scope string, o storage.TxOptions) (storage.Tx[*sql.Tx], error) {
	d, session, err := s.acquire(ctx, scope)
	if err != nil {
		return nil, explain(err)
	}
	t := &sqlTx{sqlSession: session, database: d}
	if err := t.begin(ctx, o); err != nil {
		t.close(ctx)
		return nil, explain(err)
	}
	return t, nil
}

// Claim implements [storage.TxStore].
func (s *SQLStore) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[*sql.Tx], storage.View, error) {
	d, session, err := s.acquire(ctx, claim.ID.Scope)
	if err != nil {
		return nil, storage.View{}, explain(err)
	}
	t := &sqlTx{sqlSession: session, database: d, claim: &claim}
	view, claimed, err := t.take(ctx, o, s.recent.Add(claim.ID))
	if err != nil || !claimed {
		t.close(ctx)
		return nil, view, explain(err)
	}
	return t, view, nil
}

// take begins and writes the claim. If that is refused, or the key is a likely
// retry, it reads the record outside the transaction, and claims over it if it can.
func (t *sqlTx) take(ctx context.Context, o storage.TxOptions, likelyRetry bool) (view storage.View, claimed bool, err error) {
	if !likelyRetry {
		if claimed, err = t.try(ctx, o); claimed || err != nil {
			return view, claimed, err
		}
	}
	if view, err = t.database.read(ctx, t.sqlSession, t.claim.ID); err != nil || !view.Vacant() {
		return view, false, err
	}
	if view.Record != nil {
		t.claim.Expect = view.Record.Revision
	}
	if claimed, err = t.try(ctx, o); claimed || err != nil {
		return view, claimed, err
	}
	view, err = t.database.read(ctx, t.sqlSession, t.claim.ID)
	view.Locked = true // if it is still vacant, a rival has it
	return view, false, err
}

func (t *sqlTx) try(ctx context.Context, o storage.TxOptions) (claimed bool, err error) {
	if err = t.begin(ctx, o); err != nil {
		return false, err
	}
	err = t.play(t.inner, func(q *db.Queries) { claimed = put(ctx, q, *t.claim).Record != nil })
	if claimed || err != nil && !isConflict(err) {
		return claimed, err
	}
	return false, t.rollback(ctx)
}

func (t *sqlTx) begin(ctx context.Context, o storage.TxOptions) (err error) {
	// database/sql rolls back when the context of BeginTx ends.
	var life context.Context
	life, t.cancel = context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, t.cancel)()
	if t.inner, err = t.conn.BeginTx(life, &sql.TxOptions{Isolation: o.Isolation}); err != nil {
		return err
	}
	entry := t.database.entry(o, pgtype.Int8{})
	return t.play(t.inner, func(q *db.Queries) { t.began = t.database.enter(ctx, q, entry).Began })
}

func (t *sqlTx) Handle() *sql.Tx { return t.inner }

func (t *sqlTx) Commit(ctx context.Context, w *storage.Write) error {
	defer t.close(ctx)
	defer context.AfterFunc(ctx, t.cancel)()
	err := t.write(ctx, w)
	if err == nil {
		return explain(t.inner.Commit())
	}
	switch {
	case errors.Is(err, sql.ErrTxDone):
		return t.endedEarly(ctx, storage.ErrTxAborted)
	case errors.Is(err, storage.ErrTxEnded), sqlState(err) == notNullViolation:
		return storage.ErrTxEnded
	case sqlState(err) == inFailedTransaction:
		return storage.ErrTxAborted
	}
	return explain(err)
}

func (t *sqlTx) write(ctx context.Context, w *storage.Write) error {
	if t.claim == nil {
		if err := t.checkSame(ctx); err != nil || w == nil {
			return err
		}
	}
	var written bool
	err := t.play(t.inner, func(q *db.Queries) {
		if t.claim == nil {
			written = put(ctx, q, *w).Record != nil
			return
		}
		p := finishParams(w, t.began)
		n, _ := q.FinishClaim(ctx, db.FinishClaimParams{
			Claim: t.claim.Record.Revision, Scope: p.Scope, Key: p.Key, Began: p.Began, Ttl: p.Ttl, Revision: p.Revision, Owner: p.Owner,
			Status: p.Status, Operation: p.Operation, State: p.State, Label: p.Label, RequestHash: p.RequestHash, Body: p.Body, Detail: p.Detail,
		})
		written = n == 1
	})
	if err == nil && !written {
		return errChanged
	}
	return err
}

// checkSame notices a COMMIT or ROLLBACK that the method sent as SQL.
func (t *sqlTx) checkSame(ctx context.Context) error {
	var began time.Time
	err := t.play(t.inner, func(q *db.Queries) { began, _ = q.Began(ctx) })
	if err == nil && !began.Equal(t.began) {
		return storage.ErrTxEnded
	}
	return err
}

func (t *sqlTx) Rollback(ctx context.Context) error {
	defer t.close(ctx)
	switch err := t.checkSame(ctx); {
	case errors.Is(err, sql.ErrTxDone):
		return t.endedEarly(ctx, nil)
	case errors.Is(err, storage.ErrTxEnded):
		return err
	}
	return explain(t.rollback(ctx))
}

// endedEarly finds out whether the method called Commit or Rollback, by whether
// the claim stands. It returns ifRolledBack for the second.
func (t *sqlTx) endedEarly(ctx context.Context, ifRolledBack error) error {
	if t.claim == nil {
		return storage.ErrTxEnded
	}
	view, err := t.database.read(ctx, t.sqlSession, t.claim.ID)
	switch {
	case err != nil:
		return explain(err)
	case view.Record != nil && view.Record.Revision == t.claim.Record.Revision:
		return storage.ErrTxEnded
	}
	return ifRolledBack
}

// rollback is bounded by ctx, which database/sql's own is not.
func (t *sqlTx) rollback(ctx context.Context) error {
	defer t.cancel()
	defer context.AfterFunc(ctx, t.cancel)()
	if t.inner == nil {
		return nil
	}
	return t.inner.Rollback()
}

func (t *sqlTx) close(ctx context.Context) {
	if t.cancel != nil {
		_ = t.rollback(ctx) // fails if the transaction is already over
	}
	t.release()
}
