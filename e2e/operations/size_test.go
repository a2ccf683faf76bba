package operations_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

const sizedRecords = 10_000

// Each returns an empty store, and a function that tells how many bytes it takes.
var sized = map[string]func(*testing.B) (admin.Store, func() int64){
	"postgres": func(b *testing.B) (admin.Store, func() int64) {
		pool, store := openPostgres(b)
		return store, func() (n int64) {
			check(b, pool.QueryRow(b.Context(), "SELECT pg_total_relation_size('idempotency_records')").Scan(&n))
			return n
		}
	},
	"mysql": func(b *testing.B) (admin.Store, func() int64) {
		db, store := openMySQL(b)
		return store, func() (n int64) {
			must(db.Exec("ANALYZE TABLE idempotency_records"))
			check(b, db.QueryRow(`SELECT data_length + index_length FROM information_schema.tables
				WHERE table_schema = DATABASE() AND table_name = 'idempotency_records'`).Scan(&n))
			return n
		}
	},
	"sqlite": func(b *testing.B) (admin.Store, func() int64) {
		store := must(sqlitestore.Open(filepath.Join(b.TempDir(), "size.db")))
		b.Cleanup(func() { check(b, store.Close()) })
		return store, func() (n int64) {
			check(b, store.DB().QueryRow("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").Scan(&n))
			return n
		}
	},
	"redis": func(b *testing.B) (admin.Store, func() int64) {
		client := redis.NewClient(&redis.Options{Addr: testserver.StartRedis(b).Addr})
		b.Cleanup(func() { check(b, client.Close()) })
		return must(redisstore.New(b.Context(), client)), func() int64 {
			return must(strconv.ParseInt(client.InfoMap(b.Context(), "memory").Item("Memory", "used_memory"), 10, 64))
		}
	},
}

// BenchmarkRecordSize stores leased calls with 36-byte keys and 100-byte answers,
// and also times the gauges' count.
func BenchmarkRecordSize(b *testing.B) {
	kinds := map[string][]idempotent.Option{"plain": nil, "sealed": {idempotent.WithSealing(make([]byte, 32))}}
	for name, open := range sized {
		for kind, opts := range kinds {
			b.Run(fmt.Sprintf("%s/%s", name, kind), func(b *testing.B) {
				store, size := open(b)
				empty := size()
				fill(b, store, opts)
				b.ReportMetric(float64(size()-empty)/sizedRecords, "bytes/record")
				start := time.Now()
				must(admin.Stats(b.Context(), store, admin.CountQuery{Unresolved: true}))
				b.ReportMetric(time.Since(start).Seconds()*1000, "ms/count")
			})
		}
	}
}

func fill(b *testing.B, store admin.Store, opts []idempotent.Option) {
	const callers = 8
	answer := strings.Repeat("x", 98)
	m := testmethod.Leased(b, store, testmethod.Op{Name: "orders.create"}, func(context.Context) (string, error) { return answer, nil }, opts...)
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for range sizedRecords / callers {
				m.Want((rand.Text() + rand.Text())[:36], answer)
			}
		})
	}
	wg.Wait()
}
