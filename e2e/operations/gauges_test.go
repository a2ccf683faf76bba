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

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/otelidem"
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
	testmethod.Leased(t, store, op, func(context.Context) (string, error) {
		m.await(map[string]int64{"idempotent.store.up": 1, "idempotent.records.processing pay": 1, "idempotent.records.stuck pay": 1})
		return "", errors.New("the line went dead")
	}).Want("lost", "outcome-unknown")
	m.await(map[string]int64{"idempotent.store.up": 1, "idempotent.records.unknown pay": 1})

	check(t, idempotent.Settle(t.Context(), store, idempotent.ID{Scope: "*", Key: "lost"}, idempotent.Settlement[string]{State: idempotent.StateRetryable, Reason: "checked"}))
	m.await(map[string]int64{"idempotent.store.up": 1})
	pool.Close()
	m.await(map[string]int64{})
}

// A slowStore takes five seconds to start each scan.
type slowStore struct {
	admin.Store
	scans atomic.Int64
}

func (s *slowStore) Scan(ctx context.Context, q admin.Query) iter.Seq2[admin.Entry, error] {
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
