package guarantees_test

import (
	"context"
	"database/sql"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
)

// use keeps a connection of the pool for some time.
func (d *deployment) use(ctx context.Context, span time.Duration) error {
	giveBack, err := d.borrow(ctx)
	if err == nil {
		time.Sleep(span)
		giveBack()
	}
	return err
}

func TestBurstLeavesNoKeyUnknownAndDropsAbandonedWork(t *testing.T) {
	const burst, maxRunning = 5000, 256
	onEach(t, allDrivers, func(t *testing.T, d *deployment) {
		var started, ended atomic.Int64
		var crowded atomic.Bool
		p := d.leased(d.store, func(ctx context.Context) error {
			defer ended.Add(1)
			if started.Add(1)-ended.Load() > maxRunning {
				crowded.Store(true)
			}
			return d.use(ctx, 100*time.Millisecond)
		})
		callers, leave := context.WithCancel(t.Context())
		wait := atOnce(burst, "burst", func(key string) error { return p.pay(callers, key) })
		time.Sleep(2 * time.Second)
		leave()
		endedInTime := ended.Load()
		testserver.Eventually(t, "a live request to be served", func() bool { return p.pay(t.Context(), "live") == nil })
		wait()
		check(t, shutDown(p, time.Minute))

		if crowded.Load() {
			t.Errorf("more than %d methods ran at once", maxRunning)
		}
		if late := started.Load() - endedInTime - 1; late > maxRunning {
			t.Errorf("%d methods ran after their callers had left, though only %d can have been under way", late, maxRunning)
		}
		if d.wantCompleted(d.paid()); d.paid() != int(started.Load()) {
			t.Errorf("%d methods started, and %d had their effect", started.Load(), d.paid())
		}
	})
}

type orderTaker interface {
	service
	Create(context.Context, string, shop.CreateOrder) (idempotent.Result[shop.Order], error)
}

func (d *deployment) transactional(hook shop.Hook) orderTaker {
	if store, ok := d.store.(idempotent.TxStore[pgx.Tx]); ok {
		return must(shop.NewIdempotentPgx(shop.Pgx{Hook: hook}, store, shop.PgxScopes{Tenant: shop.Tenant}, quiet))
	}
	store, _ := d.store.(idempotent.TxStore[*sql.Tx])
	_, onMySQL := d.store.(*mysqlstore.Store)
	return must(shop.NewIdempotentSQL(shop.SQL{Hook: hook, MySQL: onMySQL}, store, shop.SQLScopes{Tenant: shop.Tenant}, quiet))
}

func TestTransactionalMethodsCanReadThroughThePool(t *testing.T) {
	const calls = 32
	onEach(t, sqlDrivers, func(t *testing.T, d *deployment) {
		// Two wrappers share the pool, and the read has no deadline.
		read := func(context.Context) error {
			time.Sleep(50 * time.Millisecond) // so that the transactions overlap
			return d.use(t.Context(), 0)
		}
		var finished atomic.Int64
		for _, tenant := range []string{"a", "b"} {
			api := d.transactional(read)
			t.Cleanup(func() { check(t, shutDown(api, time.Minute)) })
			atOnce(calls/2, "", func(key string) error {
				for t.Context().Err() == nil { // on a busy machine, a call can wait too long for its turn
					if _, err := api.Create(shop.WithTenant(t.Context(), tenant), key, shop.CreateOrder{}); err == nil {
						finished.Add(1)
						break
					}
				}
				return nil
			})
		}
		testserver.Eventually(t, "every call to finish", func() bool { return finished.Load() == calls })
		var orders int
		check(t, d.db.QueryRow("SELECT count(*) FROM orders").Scan(&orders))
		if d.wantCompleted(calls); orders != calls {
			t.Errorf("%d calls placed %d orders", calls, orders)
		}
	})
}

// hanging returns a transactional method that ignores its timeout, and calls hang.
func hanging[TX any](t *testing.T, store idempotent.TxStore[TX], hang func()) testmethod.Method {
	return testmethod.Transactional(t, store, testmethod.Op{Timeout: 200 * time.Millisecond}, func(context.Context, TX) (string, error) {
		hang()
		return "too late", nil
	})
}

func TestTransactionPastItsTimeoutGivesItsConnectionBack(t *testing.T) {
	onEach(t, sqlDrivers, func(t *testing.T, d *deployment) {
		var hung atomic.Bool
		hang := func() {
			hung.Store(true)
			<-t.Context().Done()
		}
		var m testmethod.Method
		switch store := d.store.(type) {
		case idempotent.TxStore[pgx.Tx]:
			m = hanging(t, store, hang)
		case idempotent.TxStore[*sql.Tx]:
			m = hanging(t, store, hang)
		}
		go func() {
			for !hung.Load() && t.Context().Err() == nil {
				_, _ = m.Try(t.Context(), "hangs")
			}
		}()
		testserver.Eventually(t, "the method to start", hung.Load)

		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		for i := range poolSize {
			giveBack, err := d.borrow(ctx)
			if err != nil {
				t.Fatalf("only %d of %d connections are free: %v", i, poolSize, err)
			}
			defer giveBack()
		}
	})
}

// The first lease makes some stores set a connection aside. It must not be the one
// that transactions which have already been let in need for their reads.
func TestFirstLeaseLeavesTransactionsAConnection(t *testing.T) {
	const pause = 300 * time.Millisecond // too short a one only hides the fault
	onEach(t, []string{"pgx", "OpenSQL", "sql", "mysql"}, func(t *testing.T, d *deployment) {
		held, release := context.WithCancel(t.Context())
		var running, starved atomic.Int64
		api := d.transactional(func(ctx context.Context) error {
			running.Add(1)
			<-held.Done()
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			if d.use(ctx, 0) != nil {
				starved.Add(1)
			}
			return nil
		})
		create := func(key string) error {
			_, err := api.Create(shop.WithTenant(t.Context(), "acme"), key, shop.CreateOrder{})
			return err
		}
		first := atOnce(poolSize-2, "first", create)
		testserver.Eventually(t, "the transactions to begin", func() bool { return running.Load() == poolSize-2 })

		// The claim waits for a connection, and one more transaction arrives behind it.
		giveBacks := []func(){must(d.borrow(t.Context())), must(d.borrow(t.Context()))}
		p := d.leased(d.store, func(context.Context) error { first(); return nil })
		leased := atOnce(1, "leased", func(key string) error { return p.pay(t.Context(), key) })
		time.Sleep(pause)
		last := atOnce(1, "last", create)
		time.Sleep(pause)
		for _, giveBack := range giveBacks {
			giveBack()
		}
		time.Sleep(pause)
		release()
		leased()
		last()
		first()
		if check(t, shutDown(api, time.Minute)); starved.Load() > 0 {
			t.Errorf("%d transactions found no connection to read through", starved.Load())
		}
	})
}
