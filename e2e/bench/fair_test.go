package bench_test

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
)

const fullBacklog = 10_000 // the default limit

var fairBackends = []backend{onPostgres, {"MariaDB", func(b *testing.B) string { return testserver.StartMySQL(b).MySQLDatabase(b) }}, onRedis}

func openFair(b *testing.B, on backend, url string) jobStore {
	if on.name != "MariaDB" {
		return open(b, url)
	}
	db := must(sql.Open("mysql", url))
	b.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	store := mysqlstore.New(db)
	return must(store, store.Migrate(b.Context()))
}

func queueAs(b *testing.B, h http.Handler, tenant string, number int) error {
	r := httptest.NewRequestWithContext(shop.WithTenant(b.Context(), tenant), http.MethodPost, "/", strings.NewReader(fmt.Sprintf(`{"number":%d}`, number)))
	r.Header.Set("Idempotency-Key", rand.Text())
	w := httptest.NewRecorder()
	if h.ServeHTTP(w, r); w.Code != http.StatusAccepted {
		return fmt.Errorf("%s got %d %.200s", tenant, w.Code, w.Body)
	}
	return nil
}

// queueBacklog queues the jobs from 0 on, as that many tenants, on an instance with no workers.
func queueBacklog(b *testing.B, store jobStore, tenants int) http.Handler {
	front := newInstance(store, nil, idempotent.WithWorkers(0))
	stopLater(b, front)
	h := front.AsyncHandler()
	each(b, 0, fullBacklog, func(number int) error { return queueAs(b, h, fmt.Sprint("tenant", number%tenants), number) })
	return h
}

// BenchmarkFairStart has 100 tenants send a job each, one every 50 ms, beside one that has filled the backlog.
func BenchmarkFairStart(b *testing.B) {
	const others, jobTime = 100, 100 * time.Millisecond
	table(b, fmt.Sprintf("seconds until a tenant's job starts, behind %d jobs of %v | median | most", fullBacklog, jobTime), fairBackends, func(b *testing.B, on backend, url string) string {
		store := openFair(b, on, url)
		front := queueBacklog(b, store, 1)
		var sent [others]atomic.Int64
		waits := make(chan float64, others)
		stopLater(b, newInstance(store, func(number int) {
			if number >= fullBacklog {
				waits <- time.Since(time.Unix(0, sent[number-fullBacklog].Load())).Seconds()
			}
			time.Sleep(jobTime)
		}))
		for i := range others {
			sent[i].Store(time.Now().UnixNano())
			check(b, queueAs(b, front, fmt.Sprint("other", i), fullBacklog+i))
			time.Sleep(jobTime / 2)
		}
		seconds := make([]float64, others)
		for i := range seconds {
			select {
			case seconds[i] = <-waits:
			case <-time.After(10 * time.Second):
				b.Fatalf("only %d of %d tenants have started", i, others)
			}
		}
		return fmt.Sprintf("%.2f | %.2f", median(seconds), slices.Max(seconds))
	})
}

// BenchmarkFairDrain empties a full backlog of jobs that take no time, on one instance.
func BenchmarkFairDrain(b *testing.B) {
	table(b, fmt.Sprintf("jobs a second | of one tenant | of %d tenants", fullBacklog), fairBackends, func(b *testing.B, on backend, url string) string {
		store := openFair(b, on, url)
		drain := func(tenants int) float64 {
			queueBacklog(b, store, tenants)
			var runs atomic.Int64
			done, start := make(chan struct{}), time.Now()
			api := newInstance(store, func(int) {
				if runs.Add(1) == fullBacklog {
					close(done)
				}
			})
			select {
			case <-done:
			case <-time.After(2 * time.Minute):
			}
			rate := fullBacklog / time.Since(start).Seconds()
			if check(b, api.Shutdown(b.Context())); runs.Load() != fullBacklog {
				b.Fatalf("%d runs of %d jobs", runs.Load(), fullBacklog)
			}
			return rate
		}
		return fmt.Sprintf("%.0f | %.0f", drain(1), drain(fullBacklog))
	})
}

// BenchmarkFairIdle counts on the wire, so that a driver's own pings count too.
func BenchmarkFairIdle(b *testing.B) {
	table(b, "an idle instance | round trips a second", fairBackends, func(b *testing.B, on backend, url string) string {
		through := testserver.ProxyURL
		if on.name == "MariaDB" {
			through = testserver.ProxyDSN
		}
		proxy, proxied := through(b, url)
		stopLater(b, newInstance(openFair(b, on, proxied), nil))
		time.Sleep(1500 * time.Millisecond) // until it has connected, and between two looks
		before := proxy.RoundTrips()
		time.Sleep(4 * time.Second)
		return fmt.Sprintf("%.1f", float64(proxy.RoundTrips()-before)/4)
	})
}
