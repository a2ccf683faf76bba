//go:build unix

package chaos

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

// A link is a transactional method on a pool of its own.
type link struct {
	testmethod.Method
	store idempotent.Store
}

func connect(t *testing.T, driver, url string, op testmethod.Op, result error) link {
	op.Timeout = 200 * time.Millisecond
	opts := []idempotent.Option{idempotent.WithStoreTimeout(storeTimeout), idempotent.WithSweepInterval(0)}
	if driver == "pgx" {
		pool := must(pgxpool.New(t.Context(), url))
		t.Cleanup(pool.Close)
		store := pgstore.New(pool)
		return link{testmethod.Transactional(t, store, op, func(context.Context, pgx.Tx) (string, error) { return "ok", result }, opts...), store}
	}
	store := openSQL(t, driver, url)
	return link{testmethod.Transactional(t, store, op, func(context.Context, *sql.Tx) (string, error) { return "ok", result }, opts...), store}
}

type sqlStore interface {
	idempotent.TxStore[*sql.Tx]
	Migrate(context.Context) error
}

func openSQL(t *testing.T, driver, url string) sqlStore {
	db := must(sql.Open(map[string]string{"sql": "pgx", "mysql": "mysql"}[driver], url))
	t.Cleanup(func() { _ = db.Close() })
	if driver == "mysql" {
		return mysqlstore.New(db)
	}
	return pgstore.NewSQL(db)
}

func startProxy(t *testing.T, driver, url string) (*testserver.Proxy, string) {
	if driver == "mysql" {
		return testserver.ProxyDSN(t, url)
	}
	return testserver.ProxyURL(t, url)
}

func (l link) finishes(t *testing.T, key string) {
	testserver.Eventually(t, "a final answer for "+key, func() bool {
		_, err := l.Try(t.Context(), key)
		return err == nil || idempotent.IsFinal(err)
	})
}

// silence lets some messages through, and then none until the test ends. Unlike
// a cut, it tells neither side.
func silence(t *testing.T, p *testserver.Proxy, after int64) {
	var sent atomic.Int64
	p.Filter(func([]byte) testserver.Fault {
		if sent.Add(1) <= after {
			return testserver.Pass
		}
		<-t.Context().Done()
		return testserver.CutBefore
	})
}

func returns(t *testing.T, call func()) {
	var done atomic.Bool
	go func() {
		call()
		done.Store(true)
	}()
	testserver.Eventually(t, "the silenced call to return", done.Load)
}

// atEveryMessage runs test at once for each number of messages that a driver may send.
func atEveryMessage(t *testing.T, messages map[string]int64, test func(t *testing.T, driver, url string, after int64)) {
	database := testserver.Postgres(t)
	db := must(sql.Open("pgx", database))
	defer db.Close()
	var all sync.WaitGroup
	for driver, count := range messages {
		for after := range count {
			schema := fmt.Sprint(driver, after)
			url := database + "&search_path=" + schema
			var store sqlStore = pgstore.NewSQL(db, pgstore.WithSchema(schema))
			if driver == "mysql" {
				url = testserver.MySQL(t)
				store = openSQL(t, driver, url)
			}
			if err := store.Migrate(t.Context()); err != nil {
				t.Error(err)
			}
			all.Go(func() { t.Run(schema, func(t *testing.T) { test(t, driver, url, after) }) })
		}
	}
	all.Wait()
}

func TestSilentNetworkHoldsNeitherCallerNorKey(t *testing.T) {
	for name, result := range map[string]error{"success": nil, "failure": &idempotent.Problem{Status: 402}} {
		t.Run(name, func(t *testing.T) {
			atEveryMessage(t, map[string]int64{"pgx": 4, "sql": 8, "mysql": 10}, func(t *testing.T, driver, url string, after int64) {
				proxy, through := startProxy(t, driver, url)
				silenced := connect(t, driver, through, testmethod.Op{}, result)
				silenced.finishes(t, "warm")
				silence(t, proxy, after)
				returns(t, func() { _, _ = silenced.Try(t.Context(), "k") })
				connect(t, driver, url, testmethod.Op{}, result).finishes(t, "k")
			})
		})
	}
}

func TestSilencedSweeperHoldsNoKey(t *testing.T) {
	atEveryMessage(t, map[string]int64{"pgx": 3, "sql": 6, "mysql": 8}, func(t *testing.T, driver, url string, after int64) {
		proxy, through := startProxy(t, driver, url)
		silenced := connect(t, driver, through, testmethod.Op{TTL: time.Microsecond}, nil)
		silenced.finishes(t, "k")
		silence(t, proxy, after)
		ctx, cancel := context.WithTimeout(t.Context(), storeTimeout)
		defer cancel()
		returns(t, func() { _, _ = silenced.store.Sweep(ctx, 10) })
		connect(t, driver, url, testmethod.Op{}, nil).finishes(t, "k")
	})
}
