package bench_test

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

const (
	expiredRecords = 1_000_000
	liveRecords    = 10_000
	sweepCallers   = 16
)

// fillBacklog makes every 101st record a live one, in each state by turns. Keys
// are random UUIDs, bodies 100 bytes, and the lease of an unresolved record has lapsed.
const fillBacklog = `
INSERT INTO idempotency_records (created_at, updated_at, expires_at, revision, owner, status, scope, key, operation, state, label, request_hash, body)
SELECT t, t, CASE WHEN i % 101 = 0 AND i % 50 > 1 THEN t + interval '3 days' ELSE t END, i, i, 201,
    'tenant-' || i % 1000, gen_random_uuid(), 'orders.create',
    CASE WHEN i % 101 > 0 THEN 'completed' WHEN i % 50 = 0 THEN 'unknown' WHEN i % 50 = 1 THEN 'processing'
        ELSE (ARRAY['completed', 'failed', 'retryable'])[1 + i % 3] END,
    '', '\x01'::bytea || sha256(int8send(i)), repeat('x', 100)::bytea
FROM generate_series(1, $1::bigint) i, LATERAL (SELECT now() - interval '1 day' + i * interval '1 ms' AS t) times`

func BenchmarkSweep(b *testing.B) {
	idemctl := filepath.Join(b.TempDir(), "idemctl")
	execute(b, "go", "-C", "../..", "build", "-o", idemctl, "./cmd/idemctl")
	url := testserver.StartPostgres(b).Database(b)
	// Not openPostgres, whose wrappers would sweep too.
	pool := must(pgxpool.New(b.Context(), fmt.Sprintf("%s&pool_max_conns=%d", url, sweepCallers)))
	b.Cleanup(pool.Close)
	check(b, pgstore.New(pool).Migrate(b.Context()))
	must(pool.Exec(b.Context(), shop.PostgresSchema))
	must(pool.Exec(b.Context(), fillBacklog, expiredRecords+liveRecords))
	must(pool.Exec(b.Context(), "VACUUM ANALYZE idempotency_records"))
	must(pool.Exec(b.Context(), "CHECKPOINT"))

	checkPlans(b, url)
	timeCommands(b, idemctl, url)
	watchWhileServing(b, pool)
	sweepWhileServing(b, pool)
}

func execute(b *testing.B, program string, args ...string) {
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		b.Fatalf("%s %q: %v: %s", program, args, err, out)
	}
}

func number(b *testing.B, pool *pgxpool.Pool, sql string) (n int64) {
	check(b, pool.QueryRow(b.Context(), sql).Scan(&n))
	return n
}

// A tap notes the store's own statements, so that the plans checked are theirs.
type tap struct{ statements []pgx.TraceQueryStartData }

func (t *tap) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	if strings.Contains(data.SQL, "idempotency_records") {
		t.statements = append(t.statements, data)
	}
	return ctx
}

func (*tap) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func checkPlans(b *testing.B, url string) {
	config, t := must(pgxpool.ParseConfig(url)), new(tap)
	config.ConnConfig.Tracer = t
	pool := must(pgxpool.NewWithConfig(b.Context(), config))
	defer pool.Close()
	store := pgstore.New(pool)
	wantIndex := func(what, index string, run func()) {
		t.statements = nil
		start := time.Now()
		run()
		took, s := time.Since(start), t.statements[0]
		plan := strings.Join(must(pgx.CollectRows(must(pool.Query(b.Context(), "EXPLAIN "+s.SQL, s.Args...)), pgx.RowTo[string])), "\n")
		if !strings.Contains(plan, index) || strings.Contains(plan, "Seq Scan") {
			b.Errorf("%s does not use %s:\n%s", what, index, plan)
		}
		fmt.Printf("%s: %s, %v\n", what, index, took.Round(100*time.Microsecond))
	}
	list := func(f admin.Filter) func() {
		return func() {
			for _, err := range admin.List(b.Context(), store, f) {
				check(b, err)
			}
		}
	}
	wantIndex("list by scope", "idempotency_records_pkey", list(admin.Filter{Scope: "tenant-500"}))
	wantIndex("list unknown", "idempotency_records_state", list(admin.Filter{States: []idempotent.State{idempotent.StateUnknown}}))
	wantIndex("gauges", "idempotency_records_state", func() { must(admin.Stats(b.Context(), store, admin.CountQuery{Unresolved: true})) })
}

func timeCommands(b *testing.B, idemctl, url string) {
	for _, args := range []string{
		"list", "stats --unresolved", "list --scope tenant-500 --state expired --limit 0", "stats",
		"settle --all --as release --reason drill --dry-run", "erase tenant-500 --dry-run",
		"list --key-digest 0123456789ab",
	} {
		start := time.Now()
		execute(b, idemctl, append(strings.Fields(args), "--store", url)...)
		fmt.Printf("idemctl %s: %.2f s\n", args, time.Since(start).Seconds())
	}
}

// watchWhileServing reads the gauges and lists the unknown records ten times a
// second, which is far more often than a scraper or an operator would.
func watchWhileServing(b *testing.B, pool *pgxpool.Pool) {
	store := pgstore.New(pool)
	api := must(shop.NewIdempotentPgx(shop.Pgx{}, store, shop.PgxScopes{Tenant: shop.Tenant}, idempotent.WithSweepInterval(0)))
	stopLater(b, api)
	quiet := first("quiet", api.CreateHandler())
	due := time.NewTicker(100 * time.Millisecond)
	defer due.Stop()
	compare(b, "pgx, while watched", sweepCallers, quiet, rival{"gauges and list", func() error {
		select {
		case <-due.C:
			must(admin.Stats(b.Context(), store, admin.CountQuery{Unresolved: true}))
			for _, err := range admin.List(b.Context(), store, admin.Filter{States: []idempotent.State{idempotent.StateUnknown}}) {
				if err != nil {
					return err
				}
			}
		default:
		}
		return quiet.do()
	}})
}

// A gate lets a wrapper's own sweeper work only in some rounds.
type gate struct {
	*pgstore.Store
	open  atomic.Bool
	swept atomic.Int64
}

func (g *gate) Sweep(ctx context.Context, limit int) (int, error) {
	if !g.open.Load() {
		return 0, nil
	}
	n, err := g.Store.Sweep(ctx, limit)
	g.swept.Add(int64(n))
	return n, err
}

func liveHeap() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc) / (1 << 20)
}

// sweepWhileServing follows every few rounds of sweeping with a quiet one, so that
// the machine's moods hit both alike.
func sweepWhileServing(b *testing.B, pool *pgxpool.Pool) {
	g := &gate{Store: pgstore.New(pool)}
	api := must(shop.NewIdempotentPgx(shop.Pgx{}, g, shop.PgxScopes{Tenant: shop.Tenant}, idempotent.WithSweepInterval(2*time.Millisecond)))
	stopLater(b, api)
	request := first("", api.CreateHandler()).do
	var before, quiet, sweeping, heap []float64
	for range rounds {
		before = append(before, rate(b, sweepCallers, request))
	}
	var took time.Duration
	for g.swept.Load() < expiredRecords && took < 2*time.Minute {
		g.open.Store(true)
		start := time.Now()
		for range 6 {
			sweeping = append(sweeping, rate(b, sweepCallers, request))
		}
		took += time.Since(start)
		g.open.Store(false)
		quiet, heap = append(quiet, rate(b, sweepCallers, request)), append(heap, liveHeap())
	}
	fmt.Printf("swept %d in %.0f s, with a live heap of %.1f to %.1f MiB\n", g.swept.Load(), took.Seconds(), slices.Min(heap), slices.Max(heap))
	fmt.Printf("requests a second: %.0f while sweeping, %.2f of the %.0f in pauses and %.2f of the %.0f before\n",
		median(sweeping), median(sweeping)/median(quiet), median(quiet), median(sweeping)/median(before), median(before))

	kept := number(b, pool, "SELECT count(*) FROM idempotency_records WHERE scope <> 'acme'")
	served := number(b, pool, "SELECT count(*) FROM idempotency_records WHERE scope = 'acme'")
	expired := number(b, pool, "SELECT count(*) FROM idempotency_records WHERE state = 'completed' AND expires_at < now()")
	if orders := number(b, pool, "SELECT count(*) FROM orders"); kept != liveRecords || expired != 0 || served != orders {
		b.Errorf("%d of %d live records and %d expired ones remain, and %d records for %d orders", kept, liveRecords, expired, served, orders)
	}
}
