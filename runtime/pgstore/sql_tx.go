package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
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
	entered  db.EnterRow
	claim    *storage.Write

	started time.Time
	limit   *time.Timer
	ending  sync.Once
	overdue error // set if the limit has ended the transaction
}

var errUnusable = errors.New("the method left rows open, or a statement of its own was cancelled")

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
	t.start(ctx, o)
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
	t.start(ctx, o)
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
	err = t.play(t.inner, func(q *db.Queries) { t.entered = t.database.enter(ctx, q, entry) })
	if err == nil && t.entered.ReadOnly {
		return errReadOnly
	}
	return err
}

// start sets the limit, after which the connection goes back to the pool although
// the method has not returned. A *sql.Tx may be ended while it is in use.
func (t *sqlTx) start(ctx context.Context, o storage.TxOptions) {
	t.monitor.fault.Store(nil)
	t.started = time.Now()
	t.limit = time.AfterFunc(o.Timeout+limitGrace, func() {
		t.ending.Do(func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limitGrace)
			defer cancel()
			defer t.close(ctx)
			t.overdue = errors.Join(explain(errOverdue), t.undo(ctx))
		})
	})
}

// takeBack stops the limit, and fails if it came first.
func (t *sqlTx) takeBack() error {
	t.limit.Stop()
	t.ending.Do(func() {})
	return t.overdue
}

func (t *sqlTx) Handle() *sql.Tx { return t.inner }

func (t *sqlTx) Commit(ctx context.Context, w *storage.Write) error {
	if err := t.takeBack(); err != nil {
		return err
	}
	defer t.close(ctx)
	if isFailure(w) && t.monitor.fault.Load() != nil {
		return cmp.Or(t.undo(ctx), storage.ErrTxAborted)
	}
	err := t.write(ctx, w)
	t.database.roles.note(w, err)
	switch {
	case err == nil:
		return explain(t.database.commit(ctx, t.sqlSession, func(context.Context) error { return refusal(t.inner.Commit()) }))
	case errors.Is(err, storage.ErrTxRefused):
	case errors.Is(err, sql.ErrTxDone):
		return t.endedEarly(ctx, storage.ErrTxAborted)
	case errors.Is(err, storage.ErrTxEnded), sqlstate.Of(err) == notNullViolation:
		return storage.ErrTxEnded
	case sqlstate.Of(err) == inFailedTransaction:
		return cmp.Or(explain(t.monitor.passingFault(true, t.started)), storage.ErrTxAborted)
	case t.leftUnusable(ctx, err):
		return storage.ErrTxAborted
	}
	return explain(err)
}

// leftUnusable reports whether err is the driver's refusal to use a connection that
// neither the server nor the network has ended.
func (t *sqlTx) leftUnusable(ctx context.Context, err error) bool {
	if err == nil || ctx.Err() != nil || !t.monitor.attached || t.monitor.lost.Load() {
		return false
	}
	const pqBusy = "already a query being processed"
	return errors.Is(err, sqldriver.ErrBadConn) || errors.Is(err, context.Canceled) || strings.Contains(err.Error(), pqBusy)
}

func (t *sqlTx) restoreRole(ctx context.Context, w *storage.Write) error {
	return t.database.roles.restore(ctx, w, t.entered.Role, func(script func(*db.Queries)) error {
		if _, err := t.inner.ExecContext(ctx, checkDeferred); err != nil {
			return refusal(err)
		}
		return t.play(t.inner, script)
	})
}

func (t *sqlTx) write(ctx context.Context, w *storage.Write) error {
	if t.claim == nil {
		if err := t.checkSame(ctx); err != nil {
			return err
		}
	}
	if w == nil {
		return t.play(t.inner, func(q *db.Queries) {
			if t.database.settings.Load().HasStandby {
				_ = q.RequireStandby(ctx)
			}
		})
	}
	if err := t.restoreRole(ctx, w); err != nil {
		return err
	}
	var written bool
	err := t.play(t.inner, func(q *db.Queries) {
		if t.claim == nil {
			written = put(ctx, q, *w).Record != nil
			return
		}
		p := finishParams(w, t.entered.Began)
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
	if err == nil && !began.Equal(t.entered.Began) {
		return storage.ErrTxEnded
	}
	return err
}

func (t *sqlTx) Rollback(ctx context.Context) error {
	if err := t.takeBack(); err != nil {
		return err
	}
	defer t.close(ctx)
	return t.undo(ctx)
}

// undo rolls back, and reports what makes the method's answer unfit to store.
func (t *sqlTx) undo(ctx context.Context) error {
	err := t.checkSame(ctx)
	fault := t.monitor.passingFault(sqlstate.Of(err) == inFailedTransaction, t.started)
	switch {
	case errors.Is(err, sql.ErrTxDone):
		return t.endedEarly(ctx, explain(fault))
	case errors.Is(err, storage.ErrTxEnded):
		return err
	case t.leftUnusable(ctx, err):
		fault = errors.Join(fault, errUnusable)
	}
	return explain(errors.Join(fault, t.rollback(ctx)))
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
	t.whenIdle(func() {
		if t.cancel != nil {
			_ = t.rollback(ctx) // fails if the transaction is already over
		}
		t.giveBack()
	})
}
