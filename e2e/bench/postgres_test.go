package bench_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

// postgres is the rivals on one pool.
type postgres struct {
	pool                                         *pgxpool.Pool
	store                                        *pgstore.Store
	unprotected, baseline, transactional, leased http.Handler
}

func stopLater(b *testing.B, api interface{ Shutdown(context.Context) error }) {
	b.Cleanup(func() { check(b, api.Shutdown(context.Background())) })
}

func openPostgres(b *testing.B, url string) postgres {
	pool := must(pgxpool.New(b.Context(), url+"&pool_max_conns=16"))
	b.Cleanup(pool.Close)
	store := pgstore.New(pool)
	check(b, store.Migrate(b.Context()))
	must(pool.Exec(b.Context(), shop.PostgresSchema+";"+shop.BaselineSchema))

	work := shop.InTransaction(pool)
	transactional := must(shop.NewIdempotentPgx(shop.Pgx{}, store, shop.PgxScopes{Tenant: shop.Tenant}))
	leased := must(shop.NewIdempotentLeased(work, store, shop.LeasedScopes{Tenant: shop.Tenant}))
	stopLater(b, transactional)
	stopLater(b, leased)
	return postgres{pool, store, shop.Unprotected(work), shop.ThreeCommits(pool, work), transactional.CreateHandler(), leased.CreateHandler()}
}

func BenchmarkPostgres(b *testing.B) {
	p := openPostgres(b, testserver.StartPostgres(b).Database(b))
	rivals := []rival{first("unprotected", p.unprotected), first("transactional", p.transactional), first("leased", p.leased), first("three commits", p.baseline)}
	ceilings := []rival{first("the protocol by hand", byHand(p.pool, true)), first("one more row by hand", byHand(p.pool, false))}
	var panels []panel
	for _, callers := range crowds {
		rates := compare(b, "pgx, first requests", callers, slices.Concat(rivals, ceilings)...)
		fmt.Printf("  against three commits: transactional %.2f, leased %.2f\n", median(ratiosOf(rates[1], rates[3])), median(ratiosOf(rates[2], rates[3])))
		fmt.Printf("  against the protocol by hand: transactional %.2f\n", median(ratiosOf(rates[1], rates[4])))
		if callers != 16 {
			panels = append(panels, panelOf(callers, rivals, rates))
		}
	}
	check(b, os.WriteFile("../../docs/performance.svg", chart(panels), 0o644))
}

// BenchmarkLeased has a method that uses no database, so the baseline is its claim and update.
func BenchmarkLeased(b *testing.B) {
	p := openPostgres(b, testserver.StartPostgres(b).Database(b))
	ours := leasedOn(b, p.store, noWork).CreateHandler()
	for _, callers := range crowds {
		compare(b, "pgx, leased with no work", callers, first("claim and update", shop.ThreeCommits(p.pool, noWork)), first("leased", ours))
	}
}

func BenchmarkBatch(b *testing.B) {
	p := openPostgres(b, testserver.StartPostgres(b).Database(b))
	api := must(shop.NewIdempotentPgx(shop.Pgx{}, p.store, shop.PgxScopes{Tenant: shop.Tenant}))
	stopLater(b, api)
	for _, size := range []int{10, 500} {
		events := func() []shop.Event {
			all := make([]shop.Event, size)
			for i := range all {
				all[i] = shop.Event{ID: rand.Text(), CreateOrder: shop.CreateOrder{ProductID: "book", Amount: 1999}}
			}
			return all
		}
		compare(b, fmt.Sprintf("pgx, lists of %d events", size), 1, rival{"single calls", func() (faults error) {
			for _, e := range events() {
				_, err := api.Consume(signedIn, e)
				faults = errors.Join(faults, err)
			}
			return faults
		}}, rival{"one batch", func() (faults error) {
			for _, result := range api.ConsumeBatch(signedIn, events()) {
				faults = errors.Join(faults, result.Err)
			}
			return faults
		}})
	}
	orders, records := number(b, p.pool, "SELECT count(*) FROM orders"), number(b, p.pool, "SELECT count(*) FROM idempotency_records WHERE state = 'completed'")
	if orders != records {
		b.Fatalf("%d orders for %d records", orders, records)
	}
}

func BenchmarkReplays(b *testing.B) {
	p := openPostgres(b, testserver.StartPostgres(b).Database(b))
	rivals := []rival{replays(b, "three commits", p.baseline), replays(b, "transactional", p.transactional), replays(b, "leased", p.leased), p.replaysElsewhere(b)}
	before := number(b, p.pool, "SELECT txid_snapshot_xmax(txid_current_snapshot())")
	for _, callers := range crowds {
		compare(b, "pgx, replays", callers, rivals...)
	}
	fmt.Printf("  transactions that wrote, autovacuum's included: %d\n", number(b, p.pool, "SELECT txid_snapshot_xmax(txid_current_snapshot())")-before)
}

// replaysElsewhere sends each retry to a store that has not seen its key.
func (p postgres) replaysElsewhere(b *testing.B) rival {
	keys := seen(b, p.transactional, 4000)
	var mu sync.Mutex
	var h http.Handler
	next := 0
	return rival{"transactional, other process", func() error {
		mu.Lock()
		if next%len(keys) == 0 {
			api := must(shop.NewIdempotentPgx(shop.Pgx{}, pgstore.New(p.pool), shop.PgxScopes{Tenant: shop.Tenant}, idempotent.WithSweepInterval(0)))
			h = api.CreateHandler()
		}
		h, key := h, keys[next%len(keys)]
		next++
		mu.Unlock()
		return serve(h, key, orderJSON, true)
	}}
}

func BenchmarkDistantPostgres(b *testing.B) {
	proxy, url := testserver.ProxyURL(b, testserver.StartPostgres(b).Database(b))
	p := openPostgres(b, url)
	proxy.Filter(func([]byte) testserver.Fault {
		time.Sleep(time.Millisecond)
		return testserver.Pass
	})
	for _, callers := range crowds {
		compare(b, "pgx, 1 ms added to each round trip", callers,
			first("unprotected", p.unprotected), first("transactional", p.transactional), first("three commits", p.baseline))
	}
}

func BenchmarkBytes(b *testing.B) {
	p := openPostgres(b, testserver.StartPostgres(b).Database(b))
	const requests = 10_000
	fmt.Printf("\nBytes for each of %d first requests\n", requests)
	for _, c := range []struct {
		name, table string
		h           http.Handler
	}{{"unprotected", "", p.unprotected}, {"transactional", "idempotency_records", p.transactional}, {"leased", "idempotency_records", p.leased}, {"three commits", "baseline_records", p.baseline}} {
		must(p.pool.Exec(b.Context(), "TRUNCATE idempotency_records, baseline_records"))
		const wal = "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"
		before := number(b, p.pool, wal)
		seen(b, c.h, requests)
		fmt.Printf("  %-14s WAL %4d, table and indexes %d\n", c.name, (number(b, p.pool, wal)-before)/requests,
			number(b, p.pool, "SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::bigint FROM pg_class WHERE relname = '"+c.table+"'")/requests)
	}
}
