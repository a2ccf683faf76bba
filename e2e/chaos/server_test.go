//go:build unix

package chaos

import (
	"context"
	"database/sql"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

const (
	roleVariable = "CHAOS_ROLE"
	poolSize     = 8
	storeTimeout = 500 * time.Millisecond
)

// A role is what a server process serves.
type role struct {
	Kind     string // a key of kinds
	Store    string // a URL, path or address
	Provider ProviderURL
}

// kinds add a server's routes. Each store's include /hog, which exhausts its pool.
var kinds = map[string]func(*http.ServeMux, role){
	"pgx":               servePgx,
	"sql":               serveSQL,
	"sqlite":            serveSQLite,
	"redis":             serveRedis,
	"check-then-insert": serveCheckThenInsert,
	"stale-takeover":    serveStaleTakeover,
	"limits":            serveLimits,
}

// TestMain makes the test binary a server when the harness starts it as one.
func TestMain(m *testing.M) {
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
	kinds[r.Kind](mux, r)
	log.Fatal(http.Serve(must(net.FileListener(os.NewFile(3, "listener"))), shop.SignIn(mux)))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var options = []idempotent.Option{
	idempotent.WithLease(Lease),
	idempotent.WithStoreTimeout(storeTimeout),
	idempotent.WithSweepInterval(BriefRetention / 2),
	idempotent.WithLogger(slog.New(slog.DiscardHandler)),
}

func serveLeased(mux *http.ServeMux, store idempotent.Store, s Leased) {
	must(NewIdempotentLeased(s, store, LeasedScopes{Tenant: shop.Tenant}, options...)).RegisterRoutes(mux)
}

func serveOnSQL(mux *http.ServeMux, store idempotent.TxStore[*sql.Tx], r role) {
	api := must(NewIdempotentSQL(SQL{}, store, SQLScopes{Tenant: shop.Tenant}, options...))
	mux.Handle("POST /pay", api.PayHandler())
	mux.Handle("POST /strict", api.StrictHandler())
	mux.Handle("POST /pay-brief", api.BriefHandler())
	serveLeased(mux, store, Leased{r.Provider, BookSQL})
}

func openPool(r role) *pgxpool.Pool {
	config := must(pgxpool.ParseConfig(r.Store))
	config.MaxConns = poolSize
	return must(pgxpool.NewWithConfig(context.Background(), config))
}

func servePgx(mux *http.ServeMux, r role) {
	pool := openPool(r)
	store := pgstore.New(pool)
	must(NewIdempotentPgx(Pgx{}, store, PgxScopes{Tenant: shop.Tenant}, options...)).RegisterRoutes(mux)
	serveLeased(mux, store, Leased{r.Provider, BookPgx})
	serveHog(mux, pool.Acquire, (*pgxpool.Conn).Release)
}

func serveSQL(mux *http.ServeMux, r role) {
	db := must(sql.Open("pgx", r.Store))
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	serveOnSQL(mux, pgstore.NewSQL(db), r)
	serveHog(mux, db.Conn, func(c *sql.Conn) { _ = c.Close() })
}

func serveSQLite(mux *http.ServeMux, r role) {
	store := must(sqlitestore.Open(r.Store))
	serveOnSQL(mux, store, r)
	serveHog(mux, func(ctx context.Context) (idempotent.Tx[*sql.Tx], error) {
		return store.Begin(ctx, "", idempotent.TxOptions{Timeout: time.Minute})
	}, func(tx idempotent.Tx[*sql.Tx]) { _ = tx.Rollback(context.Background()) })
}

func serveRedis(mux *http.ServeMux, r role) {
	logging.Disable()
	client := redis.NewClient(&redis.Options{Addr: r.Store, PoolSize: poolSize, ContextTimeoutEnabled: true})
	store, err := redisstore.New(context.Background(), client)
	for try := 0; err != nil && try < 1000; try++ { // Redis may be restarting too
		time.Sleep(20 * time.Millisecond)
		store, err = redisstore.New(context.Background(), client)
	}
	serveLeased(mux, must(store, err), Leased{Provider: r.Provider})
	serveHog(mux, func(ctx context.Context) (*redis.Conn, error) {
		conn := client.Conn()
		_ = conn.Ping(ctx) // takes the connection, if there is one to take
		return conn, nil
	}, func(c *redis.Conn) { _ = c.Close() })
}

// serveLimits has the default options, and a pool of one. /swallow has no limit.
func serveLimits(mux *http.ServeMux, r role) {
	pool := must(pgxpool.New(context.Background(), r.Store+"&pool_max_conns=1"))
	must(NewIdempotentUpload(Upload{}, pgstore.New(pool), UploadScopes{Tenant: shop.Tenant})).RegisterRoutes(mux)
	mux.HandleFunc("POST /swallow", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) })
}

// serveHog adds a route that takes every connection, and keeps them for ?for=.
func serveHog[C any](mux *http.ServeMux, take func(context.Context) (C, error), give func(C)) {
	mux.HandleFunc("GET /hog", func(_ http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), must(time.ParseDuration(r.FormValue("for"))))
		defer cancel()
		for range poolSize {
			go func() {
				if conn, err := take(ctx); err == nil {
					<-ctx.Done()
					give(conn)
				}
			}()
		}
		<-ctx.Done()
	})
}

// A usage is what a server process holds.
type usage struct {
	Heap       int // live bytes
	Goroutines int
	Files      int // open descriptors, which include every connection
	Allocated  int // bytes, since the start
}

func reportUsage(w http.ResponseWriter, _ *http.Request) {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	_ = json.NewEncoder(w).Encode(usage{int(m.HeapAlloc), runtime.NumGoroutine(), len(must(os.ReadDir("/dev/fd"))), int(m.TotalAlloc)})
}
