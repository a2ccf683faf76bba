package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/idemgen/idemgen/runtime/internal/guard"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// transactions is a store whose methods take a TX.
type transactions[TX any] struct {
	*records
	// start gives a transaction its handle.
	start func(context.Context, *tx) (storage.BatchTx[TX], error)
}

// Begin implements [storage.TxStore].
func (s *transactions[TX]) Begin(ctx context.Context, scope string, o storage.TxOptions) (storage.Tx[TX], error) {
	return s.begin(ctx, scope, o, nil, nil)
}

// Claim implements [storage.TxStore].
func (s *transactions[TX]) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[TX], storage.View, error) {
	tx, views, err := s.ClaimAll(ctx, []storage.Write{claim}, o)
	return tx, views[0], err
}

// ClaimAll implements [storage.BatchStore].
func (s *transactions[TX]) ClaimAll(ctx context.Context, claims []storage.Write, o storage.TxOptions) (storage.BatchTx[TX], []storage.View, error) {
	views := make([]storage.View, len(claims))
	if len(claims) == 0 || slices.ContainsFunc(claims, func(w storage.Write) bool { return w.ID.Scope != claims[0].ID.Scope }) {
		return nil, views, explain(errors.New("ClaimAll takes one or more keys of one scope"))
	}
	tx, err := s.begin(ctx, claims[0].ID.Scope, o, claims, views)
	return tx, views, err
}

// begin fills in a view for each of claims. It returns no transaction if they are all
// taken, or cannot share one.
func (s *transactions[TX]) begin(ctx context.Context, scope string, o storage.TxOptions, claims []storage.Write, views []storage.View) (storage.BatchTx[TX], error) {
	d, err := s.pick(ctx, scope)
	if err != nil {
		return nil, explain(err)
	}
	t, err := d.newTx(o, claims, views).open(ctx)
	if t == nil {
		return nil, explain(err)
	}
	return s.start(ctx, t)
}

func (d *database) newTx(o storage.TxOptions, claims []storage.Write, views []storage.View) *tx {
	known := d.settings.Load()
	t := &tx{database: d, options: o, claims: claims, views: views, oldSettings: known != nil && known.areOld()}
	if t.poolLevel = sql.LevelReadCommitted; known != nil {
		t.poolLevel = levelOf(known.Isolation)
	}
	return t
}

func levelOf(name string) sql.IsolationLevel {
	switch name {
	case "repeatable read":
		return sql.LevelRepeatableRead
	case "serializable":
		return sql.LevelSerializable
	}
	return sql.LevelReadCommitted
}

func (t *tx) level() sql.IsolationLevel {
	if t.options.Isolation == sql.LevelDefault {
		return t.poolLevel
	}
	return t.options.Isolation
}

func (t *tx) open(ctx context.Context) (_ *tx, err error) {
	if !slices.Contains([]sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable}, t.level()) {
		return nil, fmt.Errorf("PostgreSQL has no isolation level %q", t.level())
	}
	if t.session, err = t.database.open(ctx, 0); err != nil {
		return nil, err
	}
	return t.claim(ctx)
}

// claim begins, tries the keys' locks and reads their records, in one round trip on pgx.
func (t *tx) claim(ctx context.Context) (*tx, error) {
	switch {
	case t.level() == sql.LevelReadCommitted:
		return t.admit(ctx, t.send(ctx, func(b db.DBTX, q *db.Queries) {
			command(ctx, b, t.beginCommand())
			t.enter(ctx, q)
		}))
	case len(t.claims) > 1: // a request would not see what others commit after the first has started
		t.release()
		return nil, nil
	}
	return t.admit(ctx, t.claimBeforeSnapshot(ctx))
}

// enter is the part of a script that follows BEGIN. The reads come last, so as to see
// what a lock's last holder committed.
func (t *tx) enter(ctx context.Context, q *db.Queries) {
	if t.oldSettings {
		t.database.readSettings(ctx, q)
	}
	p := db.EnterParams{Most: strconv.FormatInt(t.limit(), 10) + "ms"}
	if len(t.claims) > 0 {
		p.LockID = pgtype.Int8{Int64: lockID(t.claims[0].ID), Valid: true}
	}
	t.entered, _ = q.Enter(ctx, p)
	for i, claim := range t.claims {
		if t.views[i].Locked = t.entered.Refused; i > 0 {
			t.views[i].Locked, _ = q.LockRefused(ctx, lockID(claim.ID))
		}
	}
	for i, claim := range t.claims {
		view := read(ctx, q, claim.ID)
		t.views[i].Record, t.views[i].Now = view.Record, view.Now
	}
}

// limit is how many milliseconds the transaction may stand idle, or spend on one statement.
func (t *tx) limit() int64 {
	return min((t.options.Timeout + guard.Grace).Milliseconds(), math.MaxInt32)
}

// claimBeforeSnapshot is for the levels at which any query starts the transaction's snapshot.
// That must be the method's own first query, which may follow a LOCK TABLE. So the key is
// claimed in a transaction just before, and the session keeps its lock until the end.
func (t *tx) claimBeforeSnapshot(ctx context.Context) error {
	setLimits := func(b db.DBTX, idle, statement int64) {
		command(ctx, b, "SET LOCAL idle_in_transaction_session_timeout = "+strconv.FormatInt(idle, 10))
		command(ctx, b, "SET LOCAL statement_timeout = "+strconv.FormatInt(statement, 10))
	}
	var set db.SettingsRow
	err := t.send(ctx, func(b db.DBTX, q *db.Queries) {
		command(ctx, b, t.beginCommand())
		t.enter(ctx, q)
		if set = t.database.readSettings(ctx, q); len(t.claims) > 0 {
			t.lock, _ = q.KeepLock(ctx, lockID(t.claims[0].ID))
		}
		command(ctx, b, "COMMIT AND CHAIN") // so that a pooler leaves us this server
		setLimits(b, t.limit(), t.limit())
		command(ctx, b, "SET TRANSACTION ISOLATION LEVEL "+t.level().String())
		command(ctx, b, "SET LOCAL idemgen.call = 'on'")
	})
	if err == nil && min(set.IdleLimit, set.StatementLimit) < t.limit() { // the service's own are shorter
		err = t.send(ctx, func(b db.DBTX, _ *db.Queries) { setLimits(b, set.IdleLimit, set.StatementLimit) })
	}
	return err
}

// admit returns t for the method, or ends it, by what its claim has found.
func (t *tx) admit(ctx context.Context, err error) (*tx, error) {
	for i, view := range t.views {
		if view.Free() {
			t.held = append(t.held, t.claims[i])
		}
	}
	assumed := t.level()
	switch t.poolLevel = levelOf(t.entered.Isolation); {
	case err != nil:
	case len(t.claims) > 0 && t.held == nil:
		_ = t.rollback(ctx) // the views stand either way
	case t.entered.ReadOnly:
		t.unsound, err = true, errReadOnly // a new connection may reach the primary
	case t.level() == assumed:
		return t, nil
	default: // this connection has another default than the last one
		if t.held, err = nil, t.rollback(ctx); err == nil {
			return t.claim(ctx)
		}
	}
	t.release()
	return nil, err
}
