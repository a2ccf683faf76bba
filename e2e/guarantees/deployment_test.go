package guarantees_test

import (
	"context"
	"database/sql"
	"log/slog"
	"maps"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/lib/pq"
	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

const poolSize = 10

var (
	sqlDrivers = []string{"pgx", "OpenSQL", "sql", "pq", "mysql", "sqlite"}
	allDrivers = []string{"pgx", "OpenSQL", "sql", "pq", "mysql", "sqlite", "redis"}
)

// A deployment is a store on a server of its own, whose pool the methods share.
type deployment struct {
	t     *testing.T
	store interface {
		idempotent.Store
		admin.Store
	}
	db       *sql.DB // has the orders; nil for Redis
	borrow   func(context.Context) (giveBack func(), err error)
	down, up func()

	mu      sync.Mutex
	effects map[string]int // of leased methods, by key
}

// onEach runs test on all the drivers at once, because it mostly waits.
func onEach(t *testing.T, drivers []string, test func(*testing.T, *deployment)) {
	var all sync.WaitGroup
	for _, driver := range drivers {
		all.Go(func() { t.Run(driver, func(t *testing.T) { test(t, deploy(t, driver)) }) })
	}
	all.Wait()
}

func deploy(t *testing.T, driver string) *deployment {
	d := &deployment{t: t, effects: map[string]int{}}
	switch driver {
	case "sqlite":
		d.openSQLite()
	case "mysql":
		d.openMySQL()
	case "redis":
		d.openRedis()
	default:
		d.openPostgres(driver)
	}
	return d
}

func (d *deployment) runsOn(server *testserver.Server) {
	d.down, d.up = server.Crash, func() { server.Start(d.t) }
}

func (d *deployment) usesDB(db *sql.DB, schema string) {
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	must(db.Exec(schema))
	d.db = db
	d.borrow = func(ctx context.Context) (func(), error) {
		conn, err := db.Conn(ctx)
		return func() { _ = conn.Close() }, err
	}
}

func (d *deployment) openPostgres(driver string) {
	server := testserver.StartPostgres(d.t)
	d.runsOn(server)
	url, name := server.Database(d.t), "pgx"
	if driver == "pq" {
		name = "postgres"
	}
	db := must(sql.Open(name, url))
	d.t.Cleanup(func() { _ = db.Close() })
	d.usesDB(db, shop.PostgresSchema)
	store := pgstore.NewSQL(db)
	check(d.t, store.Migrate(d.t.Context()))
	if d.store = store; driver != "pgx" && driver != "OpenSQL" {
		return
	}
	config := must(pgxpool.ParseConfig(url))
	config.MaxConns = poolSize
	pool := must(pgxpool.NewWithConfig(context.Background(), config))
	d.t.Cleanup(func() { go pool.Close() }) // it would wait for the calls that a failed test leaves hanging
	if d.store = pgstore.New(pool); driver == "OpenSQL" {
		d.store = pgstore.OpenSQL(pool)
	}
	d.borrow = func(ctx context.Context) (func(), error) {
		conn, err := pool.Acquire(ctx)
		return conn.Release, err
	}
}

func (d *deployment) openMySQL() {
	server := testserver.StartMySQL(d.t)
	d.runsOn(server)
	db := must(sql.Open("mysql", server.MySQLDatabase(d.t)))
	d.t.Cleanup(func() { _ = db.Close() })
	d.usesDB(db, shop.MySQLSchema)
	store := mysqlstore.New(db)
	check(d.t, store.Migrate(d.t.Context()))
	d.store = store
}

// openSQLite has no server to stop, so its outage refuses writes, as a full disk does.
func (d *deployment) openSQLite() {
	store := must(sqlitestore.Open(filepath.Join(d.t.TempDir(), "shop.db")))
	d.t.Cleanup(func() { _ = store.Close() })
	d.store = store
	d.usesDB(store.DB(), shop.SQLiteSchema)
	d.down = func() {
		must(d.db.Exec(`CREATE TRIGGER no_insert BEFORE INSERT ON idempotency_records BEGIN SELECT RAISE(ABORT, 'down'); END;
			CREATE TRIGGER no_update BEFORE UPDATE ON idempotency_records BEGIN SELECT RAISE(ABORT, 'down'); END`))
	}
	d.up = func() { must(d.db.Exec(`DROP TRIGGER no_insert; DROP TRIGGER no_update`)) }
}

func (d *deployment) openRedis() {
	server := testserver.StartRedis(d.t)
	d.runsOn(server)
	client := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: poolSize, PoolTimeout: time.Minute})
	d.t.Cleanup(func() { _ = client.Close() })
	d.store = must(redisstore.New(d.t.Context(), client))
	d.borrow = func(ctx context.Context) (func(), error) {
		conn := client.Conn()
		return func() { _ = conn.Close() }, conn.Ping(ctx).Err()
	}
}

var quiet = idempotent.WithLogger(slog.New(slog.DiscardHandler))

// A payer is a generated leased wrapper with the default options.
type payer struct{ *shop.IdempotentLeased }

// leased returns a payer whose method has its effect once work has succeeded.
func (d *deployment) leased(store idempotent.Store, work func(context.Context) error) payer {
	api := must(shop.NewIdempotentLeased(shop.Leased(func(ctx context.Context, req shop.CreateOrder) (shop.Order, error) {
		if err := work(ctx); err != nil {
			return shop.Order{}, err
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.effects[req.ProductID]++
		return shop.Order{ProductID: req.ProductID}, nil
	}), store, shop.LeasedScopes{Tenant: shop.Tenant}, quiet))
	d.t.Cleanup(func() { _ = api.Shutdown(d.t.Context()) }) // that context is done, so this only stops it
	return payer{api}
}

func (p payer) pay(ctx context.Context, key string) error {
	res, err := p.Create(shop.WithTenant(ctx, "acme"), key, shop.CreateOrder{ProductID: key})
	if err == nil && res.Value.ProductID != key {
		panic("the answer to " + key + " was that to " + res.Value.ProductID)
	}
	return err
}

type service interface{ Shutdown(context.Context) error }

func shutDown(s service, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return s.Shutdown(ctx)
}

// paid returns how many keys had an effect, and fails the test if one had two.
func (d *deployment) paid() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	for n := range maps.Values(d.effects) {
		if n > 1 {
			d.t.Fatalf("a key had %d effects", n)
		}
	}
	return len(d.effects)
}

// wantCompleted fails the test unless n records are completed, and none is
// unknown or on its way there.
func (d *deployment) wantCompleted(n int) {
	d.t.Helper()
	var all []admin.Summary
	testserver.Eventually(d.t, "a count of the records", func() bool {
		var err error // the pool may still hold connections from before a restart
		all, err = admin.Stats(d.t.Context(), d.store, admin.CountQuery{StuckAfter: time.Hour})
		return err == nil
	})
	if len(all) != 1 || int(all[0].Completed) != n || all[0].Unknown+all[0].Processing != 0 {
		d.t.Errorf("the records are %+v, want %d completed and none unknown or processing", all, n)
	}
}
