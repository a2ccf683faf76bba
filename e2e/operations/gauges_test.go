package operations_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/otelidem"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

func watch(t *testing.T, store admin.Store, m *telemetry, opts ...otelidem.Option) {
	stop := must(otelidem.WatchStore(store, append(opts, m.options...)...))
	t.Cleanup(func() { check(t, stop()) })
}

func (m *telemetry) await(want map[string]int64) {
	m.t.Helper()
	testserver.Eventually(m.t, fmt.Sprint(want), func() bool { return maps.Equal(m.series(), want) })
}

func TestGaugesFollowTheStore(t *testing.T) {
	pool, store := openPostgres(t)
	m := newTelemetry(t)
	watch(t, store, m, otelidem.WithStuckAfter(50*time.Millisecond))
	op := testmethod.Op{Name: "pay", Timeout: time.Minute}

	testmethod.Transactional(t, store, op, func(context.Context, pgx.Tx) (string, error) {
		m.await(map[string]int64{"idempotent.store.up": 1, "idempotent.transactions.stuck": 1})
		return "done", nil
	}).Want("slow", "done")
	m.followLeasedCall(store)
	pool.Close()
	m.await(map[string]int64{})
}

// followLeasedCall watches a call get stuck, fail and be settled.
func (m *telemetry) followLeasedCall(store admin.Store) {
	t := m.t
	testmethod.Leased(t, store, testmethod.Op{Name: "pay", Timeout: time.Minute}, func(context.Context) (string, error) {
		m.await(map[string]int64{"idempotent.store.up": 1, "idempotent.records.processing pay": 1, "idempotent.records.stuck pay": 1})
		return "", errors.New("the line went dead")
	}).Want("lost", "outcome-unknown")
	m.await(map[string]int64{"idempotent.store.up": 1, "idempotent.records.unknown pay": 1})

	check(t, idempotent.Settle(t.Context(), store, idempotent.ID{Scope: "*", Key: "lost"}, idempotent.Settlement[string]{State: idempotent.StateRetryable, Reason: "checked"}))
	m.await(map[string]int64{"idempotent.store.up": 1})
}

// A slowStore takes five seconds to start each scan.
type slowStore struct {
	admin.Store
	scans atomic.Int64
}

func (s *slowStore) Scan(ctx context.Context, q storage.Query) iter.Seq2[storage.Item, error] {
	s.scans.Add(1)
	time.Sleep(5 * time.Second)
	return s.Store.Scan(ctx, q)
}

func TestSlowStoreIsReadRarelyAndHoldsNoScrapeUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, m := &slowStore{Store: memstore.New()}, newTelemetry(t)
		watch(t, store, m)
		for scrape := range 40 { // ten minutes
			start := time.Now()
			if up := m.series()["idempotent.store.up"]; scrape > 0 && up != 1 || time.Since(start) > 2*time.Second {
				t.Errorf("scrape %d took %v, and up is %d", scrape, time.Since(start), up)
			}
			time.Sleep(15*time.Second - time.Since(start))
		}
		if n := store.scans.Load(); n != 6 {
			t.Errorf("the store was read %d times, want 6", n)
		}
	})
}

func TestCallThatStoppedAfterAStepIsCounted(t *testing.T) {
	_, store := openPostgres(t)
	m := newTelemetry(t)
	watch(t, store, m)
	testmethod.Leased(t, store, testmethod.Op{Name: "pay"}, func(ctx context.Context) (string, error) {
		must(idempotent.Step(ctx, "charge", func(context.Context) (string, error) { return "ch_1", nil }))
		return "", idempotent.Retryable(errors.New("the warehouse is busy"))
	}).Want("k", "unavailable")
	m.await(map[string]int64{"idempotent.store.up": 1, "idempotent.records.partial pay": 1})
}

func TestAnotherRolesStuckTransactionIsCounted(t *testing.T) {
	pool, store := openPostgres(t)
	config := pool.Config()
	config.ConnConfig.User = "watcher_" + config.ConnConfig.Database
	role := pgx.Identifier{config.ConnConfig.User}.Sanitize()
	must(pool.Exec(t.Context(), "CREATE ROLE "+role+" LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO "+role))
	watcher := must(pgxpool.NewWithConfig(t.Context(), config))
	t.Cleanup(watcher.Close)

	testmethod.Transactional(t, store, testmethod.Op{Timeout: time.Minute}, func(context.Context, pgx.Tx) (string, error) {
		patient := newTelemetry(t)
		watch(t, pgstore.New(watcher), patient, otelidem.WithStuckAfter(time.Hour))
		patient.await(map[string]int64{"idempotent.store.up": 1})
		for _, metric := range patient.collect() {
			if metric.Name == "idempotent.transactions.stuck" {
				t.Errorf("a transaction of unknown age gave %+v", metric.Data)
			}
		}
		m := newTelemetry(t)
		watch(t, pgstore.New(watcher), m, otelidem.WithStuckAfter(50*time.Millisecond))
		m.await(map[string]int64{"idempotent.store.up": 1, "idempotent.transactions.stuck": 1})
		return "done", nil
	}).Want("slow", "done")
}

func TestUnusedTransactionIsCounted(t *testing.T) {
	_, store := openPostgres(t)
	m, use := newTelemetry(t), false
	method := testmethod.Transactional(t, store, testmethod.Op{Name: "pay", TxInContext: true}, func(ctx context.Context, tx pgx.Tx) (string, error) {
		if use {
			must(tx.Exec(ctx, "SELECT 1"))
		}
		return "done", nil
	}, idempotent.WithObserver(must(otelidem.NewObserver(m.options...))))
	method.Want("around", "done")
	method.Want("around", "done again")
	use = true
	method.Want("through", "done")
	if got := m.series()["idempotent.transactions.unused pay"]; got != 1 {
		t.Errorf("counted %d unused transactions, want 1", got)
	}
}
