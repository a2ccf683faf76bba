package bench_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
)

// BenchmarkHotKey has 256 callers retry one slow request, each 20 times a second,
// beside 16 with keys of their own.
func BenchmarkHotKey(b *testing.B) {
	p := openPostgres(b, testserver.StartPostgres(b).Database(b))
	var executions atomic.Int64
	started, finish := make(chan struct{}), make(chan struct{})
	slow := must(shop.NewIdempotentPgx(shop.Pgx{Hook: func(context.Context) error {
		if executions.Add(1) == 1 {
			close(started)
			<-finish
		}
		return nil
	}}, p.store, shop.PgxScopes{Tenant: shop.Tenant}))
	stopLater(b, slow)
	go func() { _ = serve(slow.CreateHandler(), "hot", orderJSON, false) }()
	<-started

	others := first("", p.transactional).do
	beside := func(h http.Handler) float64 {
		var stop atomic.Bool
		var wg sync.WaitGroup
		for range 256 {
			wg.Go(func() {
				for ; !stop.Load(); time.Sleep(50 * time.Millisecond) {
					_ = serve(h, "hot", orderJSON, true) // in-progress, until it is a replay
				}
			})
		}
		defer wg.Wait()
		defer stop.Store(true)
		return rate(b, 16, others)
	}
	report := func(name string, h http.Handler) {
		ratios := make([]float64, rounds)
		for i := range ratios {
			ratios[i] = beside(h) / rate(b, 16, others)
		}
		fmt.Printf("  %-32s %.2f\n", name, median(ratios))
	}
	fmt.Println("\nRate of other keys beside 256 callers on one key")
	report("running in the same process", slow.CreateHandler())
	report("running in another process", p.transactional)
	close(finish)
	report("finished", slow.CreateHandler())
	fmt.Printf("  executions: %d\n", executions.Load())
}

func BenchmarkLargeTable(b *testing.B) {
	server := testserver.StartPostgres(b, "max_wal_size=8GB")
	var rivals []rival
	for _, n := range []int{200_000, 2_000_000} {
		p := openPostgres(b, server.Database(b))
		must(p.pool.Exec(b.Context(), `INSERT INTO idempotency_records
			SELECT now(), now(), clock_timestamp() + '1 day', i, 0, 201, 'acme', upper(md5(i::text)), 'shop.Pgx.Create', 'completed', '', sha256(''), $2
			FROM generate_series(1, $1::integer) i`, n, []byte(orderJSON)))
		must(p.pool.Exec(b.Context(), "VACUUM ANALYZE"))
		// Keys spread over the whole index, as the stored ones do.
		rivals = append(rivals, rival{fmt.Sprint(n, " records"), func() error {
			return serve(p.transactional, fmt.Sprintf("%016X%016X", rand.Uint64(), rand.Uint64()), orderJSON, false)
		}})
	}
	for _, r := range rivals {
		rate(b, 16, r.do)
	}
	before := liveHeap()
	compare(b, "pgx, by size of table", 16, rivals...)
	fmt.Printf("  live heap: %.1f MiB before, %.1f MiB after\n", before, liveHeap())
}
