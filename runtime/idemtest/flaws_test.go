package idemtest_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/sqlhandle"
)

func TestFlawedHandlersFailAndTheirMendedTwinsPass(t *testing.T) {
	type (
		ctx     = context.Context
		sqlTx   = idempotent.TxStore[*sql.Tx]
		handler = func(sqlTx) (idemtest.Service, error)
	)
	pool := stdlib.OpenDBFromPool(postgres(t))
	handle := sqlhandle.New(pool)
	defer handle.Close()
	store, w := pgstore.NewSQL(handle), newWorld(t, pool)

	inTx := func(fn func(ctx, *sql.Tx) (string, error)) handler { return transactional(op{}, fn) }
	rerun := func(fn func(ctx) (string, error)) handler { return leased[sqlTx](op{Rerun: true}, fn) }
	insert := func(c ctx, tx *sql.Tx) (string, error) { return exec(c, tx, order) }
	prepared := func(db *sql.DB) handler {
		stmt, err := db.Prepare(order)
		must(t, err)
		return inTx(func(c ctx, _ *sql.Tx) (string, error) {
			_, err := stmt.ExecContext(c)
			return "done", err
		})
	}
	inGoroutine := func(c ctx) (answer string, err error) {
		var wg sync.WaitGroup
		wg.Go(func() { answer, err = exec(c, handle, order) })
		wg.Wait()
		return answer, err
	}
	mailByOutbox := inTx(func(c ctx, tx *sql.Tx) (string, error) {
		_, err := exec(c, tx, outbox)
		if err != nil {
			return "", err
		}
		return insert(c, tx)
	})
	twoSteps := rerun(func(c ctx) (string, error) {
		if _, err := idempotent.Step(c, "charge", w.charge); err != nil {
			return "", err
		}
		return idempotent.TxStep(c, "record", insert)
	})
	chargeInStep := rerun(func(c ctx) (string, error) { return idempotent.Step(c, "charge", w.charge) })
	reconciled := func(verdict idempotent.Verdict) handler {
		return leased[sqlTx](op{Reconcile: func(ctx, gen.NoRequest) (string, idempotent.Verdict, error) { return "found", verdict, nil }}, w.charge)
	}
	// refusing is a provider that refuses a key which it knows.
	refusing := func(refusal error) handler {
		var seen sync.Map
		return inTx(func(c ctx, _ *sql.Tx) (string, error) {
			if _, again := seen.LoadOrStore(idempotent.DownstreamKey(c, "charge"), true); again && refusal != nil {
				return "", refusal
			}
			return w.charge(c)
		})
	}

	for _, test := range []struct {
		name           string
		flawed, mended handler
		says           []string
	}{{
		"a write through the pool",
		inTx(func(c ctx, _ *sql.Tx) (string, error) { return exec(c, pool, order) }),
		inTx(insert),
		[]string{"a crash before the commit", "orders: got 2, want 1", "Write through the call's transaction"},
	}, {
		"a statement prepared on the pool",
		prepared(pool),
		prepared(handle),
		[]string{"a crash before the commit", "orders: got 2, want 1", "prepared on the pool"},
	}, {
		"a write from a goroutine",
		inTx(func(ctx, *sql.Tx) (string, error) { return inGoroutine(context.Background()) }),
		inTx(func(c ctx, _ *sql.Tx) (string, error) { return inGoroutine(c) }),
		[]string{"a crash before the commit", "orders: got 2, want 1", "goroutine"},
	}, {
		"a provider call with no downstream key",
		inTx(func(ctx, *sql.Tx) (string, error) { return w.call("charges", ""), nil }),
		inTx(func(c ctx, _ *sql.Tx) (string, error) { return w.charge(c) }),
		[]string{"a crash before the commit", "charges: got 2, want 1", "DownstreamKey"},
	}, {
		"a provider call with a random key",
		rerun(func(c ctx) (string, error) {
			return idempotent.Step(c, "charge", func(ctx) (string, error) { return w.call("charges", rand.Text()), nil })
		}),
		chargeInStep,
		[]string{`a crash before step "charge" is saved`, "charges: got 2, want 1", "DownstreamKey"},
	}, {
		"two effects in one step",
		rerun(func(c ctx) (string, error) {
			return idempotent.Step(c, "pay", func(c ctx) (string, error) {
				_, _ = w.charge(c)
				return exec(c, handle, order)
			})
		}),
		twoSteps,
		[]string{`a crash before step "pay" is saved`, "orders: got 2, want 1", "a step of its own"},
	}, {
		"mail sent before the commit",
		inTx(func(c ctx, tx *sql.Tx) (string, error) {
			w.call("mails", "")
			return insert(c, tx)
		}),
		mailByOutbox,
		[]string{"a crash before the commit", "mails: got 2, want 1", "outbox"},
	}, {
		"mail sent after the commit",
		inTx(func(c ctx, tx *sql.Tx) (string, error) {
			idempotent.AfterCommit(c, func(ctx) { w.call("mails", "") })
			return insert(c, tx)
		}),
		mailByOutbox,
		[]string{"a crash after the commit loses an effect", "mails: got 0, want 1", "outbox"},
	}, {
		"an undo that a crash would not run",
		rerun(func(c ctx) (id string, err error) {
			defer func() {
				if id == "" {
					_, err = exec(c, pool, "DELETE FROM orders WHERE ctid = (SELECT max(ctid) FROM orders)")
				}
			}()
			return idempotent.Step(c, "record", func(c ctx) (string, error) { return exec(c, pool, order) })
		}),
		twoSteps,
		[]string{`a crash before step "record" is saved`, "orders: got 2, want 1"},
	}, {
		"a step's result kept in a variable",
		rerun(func(c ctx) (id string, err error) {
			_, err = idempotent.Step(c, "charge", func(c ctx) (_ bool, err error) {
				id, err = w.charge(c)
				return true, err
			})
			return id, err
		}),
		chargeInStep,
		[]string{`a crash after step "charge" is saved changes the answer`, `answer.Value: got ""`, "through a variable"},
	}, {
		"a reconciler that does not look",
		reconciled(idempotent.Done),
		reconciled(idempotent.NotDone),
		[]string{"a crash after the claim loses an effect", "charges: got 0, want 1"},
	}, {
		"a provider's duplicate passed on as a conflict",
		refusing(&idempotent.Problem{Status: 409}),
		refusing(nil),
		[]string{"a crash before the commit changes the answer", `error: got "conflict`},
	}, {
		"a provider's duplicate passed on as a fault",
		refusing(errors.New("duplicate charge")),
		refusing(nil),
		[]string{"a crash before the commit leaves a request that never finishes", "duplicate charge"},
	}} {
		t.Run(test.name, func(t *testing.T) {
			flawed := &report{TB: t}
			idemtest.RunTx(flawed, store, test.flawed, w.effects)
			flawed.wantFailure(test.says...)

			idemtest.RunTx(t, store, test.mended, w.effects)
		})
	}
}
