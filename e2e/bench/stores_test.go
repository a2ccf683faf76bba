package bench_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/idempotency"
	fiberredis "github.com/gofiber/storage/redis/v3"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	"github.com/valyala/fasthttp"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

func unprotectedSQL(db *sql.DB) http.Handler {
	return shop.Unprotected(inSQLTransaction(db, shop.SQL{}))
}

func inSQLTransaction(db *sql.DB, service shop.SQL) shop.Leased {
	return func(ctx context.Context, req shop.CreateOrder) (o shop.Order, err error) {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return o, err
		}
		defer func() { _ = tx.Rollback() }()
		if o, err = service.Create(ctx, tx, req); err != nil {
			return o, err
		}
		return o, tx.Commit()
	}
}

func protectedSQL(b *testing.B, store idempotent.TxStore[*sql.Tx]) http.Handler {
	api := must(shop.NewIdempotentSQL(shop.SQL{}, store, shop.SQLScopes{Tenant: shop.Tenant}))
	stopLater(b, api)
	return api.CreateHandler()
}

func BenchmarkSQLite(b *testing.B) {
	store := must(sqlitestore.Open(filepath.Join(b.TempDir(), "bench.db")))
	b.Cleanup(func() { _ = store.Close() })
	must(store.DB().Exec(shop.SQLiteSchema))
	store.DB().SetMaxOpenConns(1) // the unprotected handler queues too, instead of sleeping on a busy file
	ours := protectedSQL(b, store)
	for _, callers := range crowds {
		compare(b, "SQLite", callers, first("unprotected", unprotectedSQL(store.DB())), first("transactional", ours), replays(b, "replay", ours))
	}
}

func BenchmarkDatabaseSQL(b *testing.B) {
	url := testserver.StartPostgres(b).Database(b)
	p, db := openPostgres(b, url), must(sql.Open("pgx", url))
	b.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	opened, anyDriver := protectedSQL(b, pgstore.OpenSQL(p.pool)), protectedSQL(b, pgstore.NewSQL(db))
	for _, callers := range crowds {
		rates := compare(b, "PostgreSQL on database/sql", callers, first("unprotected", unprotectedSQL(db)),
			first("OpenSQL", opened), first("NewSQL", anyDriver), first("pgx", p.transactional), first("three commits on pgx", p.baseline))
		fmt.Printf("  OpenSQL against pgx %.2f; NewSQL against three commits %.2f\n", median(ratiosOf(rates[1], rates[3])), median(ratiosOf(rates[2], rates[4])))
	}
}

// fiberApp returns a function that sends Fiber one order, through middleware.
func fiberApp(middleware ...fiber.Handler) func(key string) error {
	app := fiber.New()
	for _, m := range middleware {
		app.Use(m)
	}
	app.Post("/orders", func(c fiber.Ctx) error {
		var req shop.CreateOrder
		if err := json.Unmarshal(c.Body(), &req); err != nil {
			return err
		}
		return c.Status(http.StatusCreated).JSON(must(noWork(c, req)))
	})
	h := app.Handler()
	contexts := sync.Pool{New: func() any { return new(fasthttp.RequestCtx) }}
	return func(key string) error {
		c := contexts.Get().(*fasthttp.RequestCtx)
		defer contexts.Put(c)
		c.Response.Reset()
		c.ResetUserValues()
		c.Request.Header.SetMethod(http.MethodPost)
		c.Request.SetRequestURI("/orders")
		c.Request.Header.Set("X-Idempotency-Key", key)
		c.Request.SetBodyString(orderJSON)
		if h(c); c.Response.StatusCode() != http.StatusCreated {
			return fmt.Errorf("fiber: %s", &c.Response)
		}
		return nil
	}
}

func BenchmarkRedis(b *testing.B) {
	client := redis.NewClient(&redis.Options{Addr: testserver.StartRedis(b, "--appendfsync", "everysec").Addr})
	b.Cleanup(func() { _ = client.Close() })
	ours := leasedOn(b, must(redisstore.New(b.Context(), client, redisstore.AllowUnsyncedWrites())), noWork).CreateHandler()
	plain, theirs := fiberApp(), fiberApp(idempotency.New(idempotency.Config{
		Storage:           fiberredis.NewFromConnection(client),
		KeyHeaderValidate: func(string) error { return nil },
	}))
	keys := make([]string, 1000)
	for i := range keys {
		keys[i] = rand.Text()
		check(b, theirs(keys[i]))
	}
	var next atomic.Int64
	for _, callers := range crowds {
		rates := compare(b, "Redis", callers,
			first("unprotected", shop.Unprotected(noWork)), first("first", ours), replays(b, "replay", ours),
			rival{"Fiber, unprotected", func() error { return plain(rand.Text()) }},
			rival{"Fiber, first", func() error { return theirs(rand.Text()) }},
			rival{"Fiber, replay", func() error { return theirs(keys[next.Add(1)%int64(len(keys))]) }})
		added := func(with, without []float64) []float64 {
			seconds := make([]float64, len(with))
			for i := range seconds {
				seconds[i] = 1/with[i] - 1/without[i]
			}
			return seconds
		}
		fmt.Printf("  added time against Fiber's: first %.2f, replay %.2f\n",
			median(ratiosOf(added(rates[1], rates[0]), added(rates[4], rates[3]))), median(ratiosOf(added(rates[2], rates[0]), added(rates[5], rates[3]))))
	}
	compareReplicated(b, ours)
}

// compareReplicated shows what it costs to wait for a replica.
func compareReplicated(b *testing.B, alone http.Handler) {
	master := testserver.StartRedis(b, "--appendfsync", "everysec")
	master.StartRedisReplica(b, "--appendfsync", "everysec")
	client := redis.NewClient(&redis.Options{Addr: master.Addr})
	b.Cleanup(func() { _ = client.Close() })
	ours := leasedOn(b, must(redisstore.New(b.Context(), client)), noWork).CreateHandler()
	for _, callers := range []int{1, 64} {
		compare(b, "Redis with a replica", callers, first("first, no replica", alone), first("first", ours), replays(b, "replay", ours))
	}
}
