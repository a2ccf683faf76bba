package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"strings"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Begin implements [storage.TxStore].
func (s *SQLStore) Begin(ctx context.Context, scope string, o storage.TxOptions) (storage.Tx[*sql.Tx], error) {
	d, session, err := s.acquire(ctx, scope, 0)
	if err != nil {
		return nil, explain(err)
	}
	return sqltx.Begin(ctx, &sqlTx{sqlSession: session, transaction: d.transaction(o)}, o.Timeout)
}

// Claim implements [storage.TxStore].
func (s *SQLStore) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[*sql.Tx], storage.View, error) {
	tx, views, err := s.ClaimAll(ctx, []storage.Write{claim}, o)
	return tx, views[0], err
}

// ClaimAll implements [storage.BatchStore].
func (s *SQLStore) ClaimAll(ctx context.Context, claims []storage.Write, o storage.TxOptions) (storage.BatchTx[*sql.Tx], []storage.View, error) {
	var session *sqlSession
	d, err := s.pickForClaims(ctx, claims)
	if err == nil {
		session, err = d.open(ctx, 0)
	}
	if err != nil {
		return nil, make([]storage.View, len(claims)), explain(err)
	}
	return sqltx.ClaimAll(ctx, &sqlTx{sqlSession: session, transaction: d.transaction(o), claimed: true}, claims, o.Timeout, s.recent.Add(claims[0].ID))
}

// A sqlTx is the [sqltx.Dialect] of PostgreSQL.
type sqlTx struct {
	*sqlSession
	transaction[*sqlSession]
	inner   *sql.Tx
	claimed bool // it writes claims, the first of which sets its limits
}

var errUnusable = errors.New("the method left rows open, or a statement of its own was cancelled")

func (t *sqlTx) Pool() any               { return t.driver.db }
func (t *sqlTx) Explain(err error) error { return explain(err) }
func (t *sqlTx) Fault() error            { return t.monitor.passingFault(false, t.started) }

func (t *sqlTx) Read(ctx context.Context, id storage.ID) (storage.View, error) {
	return t.database.read(ctx, t.sqlSession, id)
}

func (t *sqlTx) Begin(ctx, life context.Context) (_ *sql.Tx, err error) {
	if t.inner, err = t.conn.BeginTx(life, &sql.TxOptions{Isolation: t.options.Isolation}); err != nil {
		return nil, err
	}
	t.monitor.fault.Store(nil)
	if t.entered = (db.EnterRow{}); !t.claimed {
		err = t.setUp(func(q *db.Queries) { t.enter(ctx, q, nil) })
	}
	return t.inner, err
}

func (t *sqlTx) setUp(script func(*db.Queries)) error {
	err := t.run(t.inner, script)
	if t.entered.ReadOnly || sqlstate.Of(err) == readOnlyTransaction {
		return errReadOnly
	}
	return err
}

func (t *sqlTx) Claim(ctx context.Context, w storage.Write) (ok bool, err error) {
	err = t.setUp(func(q *db.Queries) {
		if first := t.entered.Began.IsZero(); first && w.Expect == 0 {
			p, limits := insertParams(w), t.limits(ctx, q)
			p.IdleLimit, p.StatementLimit = limits.IdleLimit, limits.StatementLimit
			row, err := q.Insert(ctx, p)
			t.entered, ok = db.EnterRow{Began: row.Began, Role: row.Role}, err == nil
			return
		} else if first {
			t.enter(ctx, q, nil)
		}
		ok = put(ctx, q, w).Record != nil
	})
	return ok, err
}

func (t *sqlTx) Commit(ctx context.Context, ws []storage.Write) error {
	err := t.write(ctx, ws)
	t.noteDenial(ws, err)
	switch {
	case err == nil:
		return t.database.commit(ctx, t.sqlSession, func(context.Context) error { return refusal(t.inner.Commit()) })
	case errors.Is(err, storage.ErrTxRefused):
	case sqlstate.Of(err) == notNullViolation:
		return storage.ErrTxEnded
	case sqlstate.Of(err) == inFailedTransaction:
		return cmp.Or(t.monitor.passingFault(true, t.started), storage.ErrTxAborted)
	case t.leftUnusable(ctx, err):
		return storage.ErrTxAborted
	}
	return err
}

// write does all that comes before the COMMIT.
func (t *sqlTx) write(ctx context.Context, ws []storage.Write) (err error) {
	if !t.claimed {
		err = t.checkSame(ctx, t.inside)
	}
	if err == nil {
		err = t.restoreRole(ctx, ws, t.inside)
	}
	if err != nil {
		return err
	}
	var changed error
	err = t.run(t.inner, func(q *db.Queries) {
		if len(ws) == 0 && t.database.settings.Load().HasStandby {
			_ = q.RequireStandby(ctx)
		}
		for _, w := range ws {
			if t.database.compressFast(ctx, q, &w); t.claimed && !finishClaim(ctx, q, w, t.entered.Began) || !t.claimed && put(ctx, q, w).Record == nil {
				changed = sqltx.ErrChanged
				return
			}
		}
	})
	return cmp.Or(err, changed)
}

func (t *sqlTx) inside(_ context.Context, script func(*db.Queries)) error {
	return t.run(t.inner, script)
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

func (t *sqlTx) Rollback(ctx context.Context) error {
	err := t.checkSame(ctx, t.inside)
	fault := t.monitor.passingFault(sqlstate.Of(err) == inFailedTransaction, t.started)
	switch {
	case errors.Is(err, sql.ErrTxDone), errors.Is(err, storage.ErrTxEnded):
		return err
	case t.leftUnusable(ctx, err):
		fault = errors.Join(fault, errUnusable)
	}
	if err = t.inner.Rollback(); errors.Is(err, sql.ErrTxDone) { // ctx has ended, and not the method
		err = cmp.Or(ctx.Err(), err)
	}
	return errors.Join(fault, err)
}
