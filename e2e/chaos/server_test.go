//go:build unix

package chaos

import (
	"context"
	"database/sql"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/pprof"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

const (
	roleVariable = "CHAOS_ROLE"
	poolSize     = 10
	storeTimeout = 500 * time.Millisecond
)

// A role is what a server process serves.
type role struct {
	Kind      string // a key of kinds
	Store     string // a URL, path or address
	Provider  ProviderURL
	Sentinels []string      // if set, Store is the name of their master
	Steady    bool          // it serves Steady, with the default options
	Work      time.Duration // for Steady
	// Version is released, or else today's code, which for olderService and
	// newerService serves that package.
	Version    string
	Program    string // the test binary to run, if not this one
	Background bool   // it serves Background
	Flaw       flaw
}

// A flaw is a mistake that a server makes on purpose, for the checker to find.
type flaw string

const (
	noWorkers      flaw = "no-workers"
	validatesFirst flaw = "validates-first"
	renamesKey     flaw = "renames-key"
)

// kinds add a server's routes.
var kinds = map[string]func(*http.ServeMux, role){
	"pgx":               servePgx,
	"opensql":           serveOpenSQL,
	"sql":               serveSQL("pgx"),
	"pq":                serveSQL("postgres"),
	"mysql":             serveMySQL,
	"sqlite":            serveSQLite,
	"redis":             serveRedis,
	"check-then-insert": serveCheckThenInsert,
	"stale-takeover":    serveStaleTakeover,
	"limits":            serveLimits,
}

// TestMain makes the test binary a server when the harness starts it as one.
func TestMain(m *testing.M) {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // it would report each connection that is cut
	text := os.Getenv(roleVariable)
	if text == "" {
		testserver.Main(m)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // until the harness is gone
		os.Exit(0)
	}()
	var r role
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /usage", reportUsage)
	mux.HandleFunc("GET /goroutines", func(w http.ResponseWriter, _ *http.Request) { _ = pprof.Lookup("goroutine").WriteTo(w, 2) })
	kinds[r.Kind](mux, r)
	log.Fatal(http.Serve(must(net.FileListener(os.NewFile(3, "listener"))), shop.SignIn(mux)))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func openPool(r role) *pgxpool.Pool {
	config := must(pgxpool.ParseConfig(r.Store))
	config.MaxConns = poolSize
	return must(pgxpool.NewWithConfig(context.Background(), config))
}

func servePgx(mux *http.ServeMux, r role) {
	pool := openPool(r)
	serveServices(mux, r, pgstore.New(pool), borrowFrom(pool))
}

func serveOpenSQL(mux *http.ServeMux, r role) {
	pool := openPool(r)
	serveServices(mux, r, pgstore.OpenSQL(pool), borrowFrom(pool))
}

func borrowFrom(pool *pgxpool.Pool) borrower {
	return func(ctx context.Context) (func(), error) {
		conn, err := pool.Acquire(ctx)
		return conn.Release, err
	}
}

func serveSQL(driver string) func(*http.ServeMux, role) {
	return func(mux *http.ServeMux, r role) {
		db := must(sql.Open(driver, r.Store))
		serveServices(mux, r, pgstore.NewSQL(db), limit(db))
	}
}

func serveMySQL(mux *http.ServeMux, r role) {
	db := must(sql.Open("mysql", r.Store))
	borrow := limit(db)
	serveServices(mux, r, mysqlstore.New(must(UseMySQL(db))), borrow)
}

// limit gives db the size of every pool here.
func limit(db *sql.DB) borrower {
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	return func(ctx context.Context) (func(), error) {
		conn, err := db.Conn(ctx)
		return func() { _ = conn.Close() }, err
	}
}

func serveSQLite(mux *http.ServeMux, r role) {
	store := must(sqlitestore.Open(r.Store))
	if r.Steady {
		serveServices(mux, r, store, limit(store.DB()))
		return
	}
	serveServices(mux, r, store, func(ctx context.Context) (func(), error) { // the one writer
		tx, err := store.Begin(ctx, "", idempotent.TxOptions{Timeout: time.Minute})
		return func() { _ = tx.Rollback(context.Background()) }, err
	})
}

func serveRedis(mux *http.ServeMux, r role) {
	logging.Disable()
	var client *redis.Client
	if r.Sentinels == nil {
		client = redis.NewClient(&redis.Options{Addr: r.Store, PoolSize: poolSize, ContextTimeoutEnabled: true})
	} else {
		client = redis.NewFailoverClient(&redis.FailoverOptions{MasterName: r.Store, SentinelAddrs: r.Sentinels, PoolSize: poolSize, ContextTimeoutEnabled: true})
	}
	store, err := redisstore.New(context.Background(), client)
	for try := 0; err != nil && try < 1000; try++ { // Redis may be restarting too
		time.Sleep(20 * time.Millisecond)
		store, err = redisstore.New(context.Background(), client)
	}
	serveServices(mux, r, must(store, err), func(ctx context.Context) (func(), error) {
		conn := client.Conn()
		err := conn.Ping(ctx).Err() // takes the connection
		if err != nil {
			_ = conn.Close()
		}
		return func() { _ = conn.Close() }, err
	})
}

// serveLimits has the default options, and a pool of one. /swallow has no limit.
func serveLimits(mux *http.ServeMux, r role) {
	pool := must(pgxpool.New(context.Background(), r.Store+"&pool_max_conns=1"))
	must(NewIdempotentUpload(Upload{}, pgstore.New(pool), UploadScopes{Tenant: shop.Tenant})).RegisterRoutes(mux)
	mux.HandleFunc("POST /swallow", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) })
}

// A usage is what a server process holds.
type usage struct {
	Heap       int // live bytes
	Goroutines int
	Files      int // open descriptors, which include every connection
	Allocated  int // bytes, since the start
}

func reportUsage(w http.ResponseWriter, _ *http.Request) {
	// These are the test's own. Each has two goroutines, and there are as many as
	// have ever been in use at once, which would look like a slow leak.
	providerClient.CloseIdleConnections()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	_ = json.NewEncoder(w).Encode(usage{int(m.HeapAlloc), runtime.NumGoroutine(), len(must(os.ReadDir("/dev/fd"))), int(m.TotalAlloc)})
}
