package pgstore

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A transaction is the part of a method's transaction that is alike on all drivers.
type transaction[S session] struct {
	database *database[S]
	options  storage.TxOptions
	known    *settings // as they were at started
	started  time.Time
	entered  db.EnterRow
}

func (d *database[S]) transaction(o storage.TxOptions) transaction[S] {
	return transaction[S]{database: d, options: o, known: d.settings.Load(), started: time.Now()}
}

// enter is the part of a script that comes right after BEGIN. It tries the lock of
// the first of claims, if there is one.
func (t *transaction[S]) enter(ctx context.Context, q *db.Queries, claims []storage.Write) {
	p := t.limits(ctx, q)
	if len(claims) > 0 {
		p.LockID = pgtype.Int8{Int64: lockID(claims[0].ID), Valid: true}
	}
	t.entered, _ = q.Enter(ctx, p)
}

// limits returns the transaction's time limits, and first renews the settings if they are old.
func (t *transaction[S]) limits(ctx context.Context, q *db.Queries) db.EnterParams {
	if t.started.Sub(t.known.read) > settingsAge {
		if row, err := q.Settings(ctx); err == nil {
			t.database.settings.Store(&settings{row, time.Now()})
		}
	}
	ours := min((t.options.Timeout + sqltx.Grace).Milliseconds(), math.MaxInt32)
	tighter := func(theirs int64) string { return strconv.FormatInt(min(ours, cmp.Or(theirs, ours)), 10) }
	return db.EnterParams{IdleLimit: tighter(t.known.IdleLimit), StatementLimit: tighter(t.known.StatementLimit)}
}

// A runner runs a script inside the transaction.
type runner = func(context.Context, func(*db.Queries)) error

// checkSame notices that the method has sent a COMMIT or ROLLBACK as SQL.
func (t *transaction[S]) checkSame(ctx context.Context, run runner) error {
	var began time.Time
	err := run(ctx, func(q *db.Queries) { began, _ = q.Began(ctx) })
	if err == nil && !began.Equal(t.entered.Began) {
		return storage.ErrTxEnded
	}
	return err
}

// restoreRole undoes the method's role, which may have no right on our table. That
// takes a round trip, so an operation is spared it once it has been seen to keep
// the role, and until a write of its record is denied.
func (t *transaction[S]) restoreRole(ctx context.Context, ws []storage.Write, run runner) error {
	if len(ws) == 0 {
		return nil
	}
	setsRole, operation := &t.database.setsRole, ws[0].Record.Operation
	if sets, _ := setsRole.Load(operation); sets == false {
		return nil
	}
	var row db.SetRoleRow
	err := run(ctx, func(q *db.Queries) {
		_ = q.CheckDeferred(ctx)
		row, _ = q.SetRole(ctx, t.entered.Role)
	})
	if err == nil && row.Previous != t.entered.Role {
		setsRole.Store(operation, true)
	} else if err == nil {
		setsRole.LoadOrStore(operation, false)
	}
	return refusal(err)
}

// noteDenial learns from the error of writing ws.
func (t *transaction[S]) noteDenial(ws []storage.Write, err error) {
	if len(ws) > 0 && isDenied(err) {
		t.database.setsRole.Store(ws[0].Record.Operation, true)
	}
}
