package guarantees_test

import (
	"context"
	"database/sql"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

// A site is where a test's data is. Another process can open it too.
type site struct {
	Postgres, MySQL, SQLite string // one of these holds the orders
	Redis                   string // holds the records, if set
	Leased, OpenSQL         bool
}

// eachSite runs test under both guarantees on every store that has them.
func eachSite(t *testing.T, test func(*testing.T, site)) {
	for _, name := range []string{"pgx", "pgx leased", "pgx OpenSQL", "mysql", "mysql leased", "sqlite", "sqlite leased", "redis leased"} {
		t.Run(name, func(t *testing.T) { test(t, newSite(t, name)) })
	}
}

func newSite(t *testing.T, name string) site {
	s := site{Leased: strings.HasSuffix(name, "leased"), OpenSQL: strings.HasSuffix(name, "OpenSQL")}
	switch {
	case strings.HasPrefix(name, "pgx"):
		s.Postgres = testserver.Postgres(t)
	case strings.HasPrefix(name, "mysql"):
		s.MySQL = testserver.MySQL(t)
	default:
		s.SQLite = filepath.Join(t.TempDir(), "shop.db")
	}
	if strings.HasPrefix(name, "redis") {
		s.Redis = testserver.StartRedis(t).Addr
	}
	return s
}

type backend struct {
	site
	t     *testing.T
	store idempotent.Store
	db    *sql.DB
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s site) open(t *testing.T) *backend {
	b := &backend{site: s, t: t}
	switch {
	case s.Postgres != "":
		pool := must(pgxpool.New(t.Context(), s.Postgres))
		t.Cleanup(pool.Close)
		store := pgstore.New(pool)
		check(t, store.Migrate(t.Context()))
		b.store, b.db = store, stdlib.OpenDBFromPool(pool)
		if s.OpenSQL {
			store := pgstore.OpenSQL(pool)
			b.store, b.db = store, store.DB()
		}
		must(b.db.Exec(shop.PostgresSchema))
	case s.MySQL != "":
		b.db = must(sql.Open("mysql", s.MySQL))
		t.Cleanup(func() { _ = b.db.Close() })
		b.db.SetMaxOpenConns(poolSize)
		store := mysqlstore.New(b.db)
		check(t, store.Migrate(t.Context()))
		b.store = store
		must(b.db.Exec(shop.MySQLSchema))
	default:
		store := must(sqlitestore.Open(s.SQLite))
		t.Cleanup(func() { _ = store.Close() })
		b.store, b.db = store, store.DB()
		must(b.db.Exec(shop.SQLiteSchema))
	}
	if s.Redis != "" {
		client := redis.NewClient(&redis.Options{Addr: s.Redis})
		t.Cleanup(func() { _ = client.Close() })
		b.store = must(redisstore.New(t.Context(), client))
	}
	return b
}

type api interface {
	CreateHandler() http.Handler
	Shutdown(context.Context) error
}

// handler serves orders, calling hook after each is written.
func (b *backend) handler(hook shop.Hook) http.Handler {
	var service api
	if store, ok := b.store.(*pgstore.Store); ok && !b.Leased {
		service = must(shop.NewIdempotentPgx(shop.Pgx{Hook: hook}, store, shop.PgxScopes{Tenant: shop.Tenant}))
	} else if store, ok := b.store.(idempotent.TxStore[*sql.Tx]); ok && !b.Leased {
		service = must(shop.NewIdempotentSQL(b.onSQL(hook), store, shop.SQLScopes{Tenant: shop.Tenant}))
	} else {
		service = must(shop.NewIdempotentLeased(shop.Leased(func(ctx context.Context, req shop.CreateOrder) (shop.Order, error) {
			return b.onSQL(hook).Insert(ctx, b.db, req)
		}), b.store, shop.LeasedScopes{Tenant: shop.Tenant}))
	}
	b.t.Cleanup(func() { check(b.t, service.Shutdown(context.Background())) })
	return shop.SignIn(service.CreateHandler())
}

func (s site) onSQL(hook shop.Hook) shop.SQL { return shop.SQL{Hook: hook, MySQL: s.MySQL != ""} }

func nothing(context.Context) error { return nil }

func (b *backend) orders(product string) (n int) {
	query := "SELECT count(*) FROM orders WHERE product_id = $1"
	if b.MySQL != "" {
		query = strings.Replace(query, "$1", "?", 1)
	}
	check(b.t, b.db.QueryRow(query, product).Scan(&n))
	return n
}

func (b *backend) wantOrders(want int) {
	b.t.Helper()
	if got := b.orders("book"); got != want {
		b.t.Fatalf("%d orders exist, want %d", got, want)
	}
}

const orderJSON = `{"product_id":"book","amount":1999}`

type response struct {
	status int
	header http.Header
	body   string
	err    error
}

func (r response) replayed() bool { return r.header.Get("Idempotent-Replayed") == "true" }

func (r response) is(code string) bool { return strings.Contains(r.body, `"code":"`+code+`"`) }

func request(ctx context.Context, url, tenant, key, body string) *http.Request {
	r := must(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body)))
	r.Header.Set("X-Tenant", tenant)
	r.Header.Set("Idempotency-Key", key)
	return r
}

func send(r *http.Request) response {
	res, err := http.DefaultClient.Do(r)
	if err != nil {
		return response{err: err}
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return response{res.StatusCode, res.Header, string(body), err}
}

func post(url, key string) response {
	return send(request(context.Background(), url, "acme", key, orderJSON))
}
