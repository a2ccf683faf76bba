package bench_test

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/e2e/bench/jobs"
	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
	"github.com/idemgen/idemgen/runtime/storage"
)

var records = flag.Int("records", 100_000, "abandoned records to resume; the other benchmarks of background work scale with it")

const (
	instances    = 3
	fleetCallers = instances * 16 // as many as the fleet has workers
)

// A backend is a kind of store. start returns the URL of an empty one.
type backend struct {
	name  string
	start func(*testing.B) string
}

var (
	onPostgres = backend{"PostgreSQL", func(b *testing.B) string { return testserver.StartPostgres(b).Database(b) }}
	onRedis    = backend{"Redis", func(b *testing.B) string {
		return "redis://" + testserver.StartRedis(b, "--appendfsync", "everysec").Addr
	}}
	onSQLite = backend{"SQLite", func(b *testing.B) string { return filepath.Join(b.TempDir(), "bench.db") }}
	backends = []backend{onPostgres, onRedis, onSQLite}
)

// scale gives SQLite fewer records, because it syncs its file for each write.
func (on backend) scale(n int) int {
	if on.name == onSQLite.name {
		return n / 5
	}
	return n
}

// table prints a Markdown table, with a row for each backend. Each has its server
// to itself, which is stopped before the next starts.
func table(b *testing.B, header string, on []backend, row func(b *testing.B, on backend, url string) string) {
	text := fmt.Sprintf("\n| %s |\n| --- |%s\n", header, strings.Repeat(" ---: |", strings.Count(header, "|")))
	for _, backend := range on {
		b.Run(backend.name, func(b *testing.B) {
			text += fmt.Sprintf("| %s | %s |\n", backend.name, row(b, backend, backend.start(b)))
		})
	}
	fmt.Println(text)
}

type jobStore interface {
	idempotent.Store
	storage.ResumeStore
	admin.Store
}

func connect(url string) (_ jobStore, disconnect func()) {
	ctx := context.Background()
	switch scheme, _, _ := strings.Cut(url, ":"); scheme {
	case "postgres":
		pool := must(pgxpool.New(ctx, url+"&pool_max_conns=16"))
		store := pgstore.New(pool)
		return must(store, store.Migrate(ctx)), pool.Close
	case "redis":
		client := redis.NewClient(must(redis.ParseURL(url)))
		return must(redisstore.New(ctx, client, redisstore.AllowUnsyncedWrites())), func() { _ = client.Close() }
	}
	store := must(sqlitestore.Open(url))
	return store, func() { _ = store.Close() }
}

func open(b *testing.B, url string) jobStore {
	store, disconnect := connect(url)
	b.Cleanup(disconnect)
	return store
}

func newInstance(store jobStore, work jobs.Work, opts ...idempotent.Option) *jobs.IdempotentWork {
	return must(jobs.NewIdempotentWork(work, store, jobs.WorkScopes{Tenant: shop.Tenant}, append(opts,
		idempotent.WithResumeContext(func(ctx context.Context, a idempotent.Access) (context.Context, error) {
			return shop.WithTenant(ctx, a.Scopes[0]), nil
		}))...))
}

func sendJob(h http.Handler, number int) error {
	return serve(h, rand.Text(), fmt.Sprintf(`{"number":%d}`, number), false)
}

// each calls do for the numbers from up to to, from many callers.
func each(b *testing.B, from, to int, do func(number int) error) {
	var next atomic.Int64
	var wg sync.WaitGroup
	for range fleetCallers {
		wg.Go(func() {
			for n := from + int(next.Add(1)) - 1; n < to && !b.Failed(); n = from + int(next.Add(1)) - 1 {
				if err := do(n); err != nil {
					b.Error(err)
				}
			}
		})
	}
	if wg.Wait(); b.Failed() {
		b.FailNow()
	}
}

// abandon leaves n records as a crash does: each method ends its goroutine, so that
// nothing is stored after the claim. It returns when their leases have lapsed.
func abandon(b *testing.B, store jobStore, n int) {
	const lease = 3 * time.Second
	api := newInstance(store, func(int) { runtime.Goexit() }, idempotent.WithWorkers(0), idempotent.WithLease(lease))
	h := api.ResumeHandler()
	each(b, 0, n, func(number int) (err error) {
		var wg sync.WaitGroup
		wg.Go(func() { err = fmt.Errorf("job %d was answered: %v", number, sendJob(h, number)) }) //nolint:errorlint // it may be nil
		wg.Wait()
		return err
	})
	check(b, api.Shutdown(b.Context()))
	time.Sleep(lease)
}

// A fleet is instances whose numbered jobs wait for their turn, so that work in the
// background and first requests can be timed by turns.
type fleet struct {
	store         jobStore
	apis          []*jobs.IdempotentWork
	resume, async []http.Handler
	runs          []atomic.Int32
	turns         chan struct{}
	release       func() // ends all waiting
	next          atomic.Int64
}

// unnumbered is the number of a job that does not wait.
const unnumbered = -1

func startFleet(b *testing.B, n int, stores ...jobStore) *fleet {
	f := &fleet{store: stores[0], runs: make([]atomic.Int32, n), turns: make(chan struct{})}
	f.release = sync.OnceFunc(func() { close(f.turns) })
	for _, store := range stores {
		api := newInstance(store, func(number int) {
			if number != unnumbered {
				<-f.turns
				f.runs[number].Add(1)
			}
		})
		stopLater(b, api)
		f.apis, f.resume, f.async = append(f.apis, api), append(f.resume, api.ResumeHandler()), append(f.async, api.AsyncHandler())
	}
	b.Cleanup(f.release)
	return f
}

// storesFor gives each instance its own connections. A SQLite file has one process.
func storesFor(b *testing.B, on backend, url string) []jobStore {
	stores := []jobStore{open(b, url)}
	for len(stores) < instances {
		if on.name == onSQLite.name {
			stores = append(stores, stores[0])
		} else {
			stores = append(stores, open(b, url))
		}
	}
	return stores
}

func (f *fleet) firstRequest() error {
	return sendJob(f.resume[f.next.Add(1)%int64(len(f.resume))], unnumbered)
}

// firstRate times a round of first requests, once the workers have had time to store
// their last outcomes and claim their next jobs.
func (f *fleet) firstRate(b *testing.B) float64 {
	time.Sleep(roundTime / 2)
	return rate(b, fleetCallers, f.firstRequest)
}

// let lets n jobs run, and returns how many did so a second. The fleet's workers have
// claimed theirs already, so n must be far above their number for the rate to be true.
func (f *fleet) let(b *testing.B, n int) float64 {
	start, patience := time.Now(), time.After(2*time.Minute)
	for i := range n {
		select {
		case f.turns <- struct{}{}:
		case <-patience:
			b.Fatalf("only %d of %d jobs were taken up", i, n)
		}
	}
	return float64(n) / time.Since(start).Seconds()
}

// finish stops the fleet, and checks that each job has run once and is finished.
func (f *fleet) finish(b *testing.B) {
	f.release()
	for _, api := range f.apis {
		check(b, api.Shutdown(b.Context()))
	}
	for number := range f.runs {
		if n := f.runs[number].Load(); n != 1 {
			b.Fatalf("job %d ran %d times", number, n)
		}
	}
	unfinished := []idempotent.State{idempotent.StateProcessing, idempotent.StateUnknown, idempotent.StateQueued}
	for entry, err := range admin.List(b.Context(), f.store, admin.Filter{States: unfinished}) {
		b.Fatalf("a record is not finished: %+v, %v", entry, err)
	}
}
