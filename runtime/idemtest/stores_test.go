package idemtest_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/pgxhandle"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/sqlhandle"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

func sqlite(t *testing.T) *sqlitestore.Store {
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "shop.db"))
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func TestEveryStore(t *testing.T) {
	onSQL := func(t *testing.T, store idempotent.TxStore[*sql.Tx], handle *sql.DB) {
		testTx(t, store, newWorld(t, handle), func(ctx context.Context, _ *sql.Tx) (string, error) { return exec(ctx, handle, order) })
	}
	t.Run("memory", func(t *testing.T) { testLeased(t, memstore.New()) })
	t.Run("Redis", func(t *testing.T) {
		client := redis.NewClient(&redis.Options{Addr: testserver.StartRedis(t).Addr})
		defer client.Close()
		store, err := redisstore.New(t.Context(), client)
		must(t, err)
		testLeased(t, store)
	})
	t.Run("SQLite", func(t *testing.T) {
		store := sqlite(t)
		onSQL(t, store, store.DB())
	})
	t.Run("OpenSQL", func(t *testing.T) {
		store := pgstore.OpenSQL(postgres(t))
		defer store.DB().Close()
		onSQL(t, store, store.DB())
	})
	t.Run("MariaDB", func(t *testing.T) {
		pool, err := sql.Open("mysql", testserver.MySQL(t))
		must(t, err)
		handle := sqlhandle.New(pool)
		defer handle.Close()
		store := mysqlstore.New(handle)
		must(t, store.Migrate(t.Context()))
		onSQL(t, store, handle)
	})
	t.Run("pgx", func(t *testing.T) {
		handle := pgxhandle.New(postgres(t))
		db := stdlib.OpenDBFromPool(handle.Pool())
		defer db.Close()
		testTx(t, handle.Store(), newWorld(t, db), func(ctx context.Context, _ pgx.Tx) (string, error) {
			_, err := handle.Exec(ctx, order)
			return "done", err
		})
	})
}

// again has the options under which a leased method runs again.
var again = map[string]op{"rerun": {Rerun: true}, "resume": {Resume: true}, "async": {Async: true, Resume: true}}

func testLeased(t *testing.T, store idempotent.Store) {
	w := newWorld(t, nil)
	unkeyed := func(ctx context.Context) (string, error) { return w.call("charges", ""), ctx.Err() }
	inStep := func(fn func(context.Context) (string, error)) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) { return idempotent.Step(ctx, "charge", fn) }
	}
	for name, o := range again {
		t.Run(name, func(t *testing.T) {
			mended, flawed := &report{TB: t}, &report{TB: t}
			idemtest.Run(mended, store, leased[idempotent.Store](o, inStep(w.charge)), w.effects)
			if mended.wantFailure(); len(mended.logs) != 1 {
				t.Errorf("a key is held: %q", mended.logs)
			}
			idemtest.Run(flawed, store, leased[idempotent.Store](o, inStep(unkeyed)), w.effects)
			flawed.wantFailure(`before step "charge" is saved`, "charges: got 2, want 1")
		})
	}
	for name, o := range map[string]op{"held": {}, "async and held": {Async: true}} {
		t.Run(name, func(t *testing.T) {
			r := &report{TB: t}
			idemtest.Run(r, store, leased[idempotent.Store](o, unkeyed), w.effects)
			r.wantFailure()
			r.wantLog("a crash after the claim, the key is held for an operator. Its effects: map[]")
			r.wantLog("a crash before the answer is saved, the key is held for an operator. Its effects: map[charges:1]")
		})
	}
}

// insert goes through a handle, which must find the transaction behind idemtest's.
func testTx[TX any](t *testing.T, store idempotent.TxStore[TX], w *world, insert func(context.Context, TX) (string, error)) {
	testLeased(t, store)
	for name, o := range again {
		t.Run("TxStep, "+name, func(t *testing.T) {
			idemtest.RunTx(t, store, leased[idempotent.TxStore[TX]](o, func(ctx context.Context) (string, error) {
				if _, err := idempotent.TxStep(ctx, "record", insert); err != nil {
					return "", err
				}
				return idempotent.Step(ctx, "charge", w.charge)
			}), w.effects)
		})
	}
	for name, o := range map[string]op{"transactional": {}, "transactional, async": {Async: true}, "serializable": {Isolation: sql.LevelSerializable}} {
		t.Run(name, func(t *testing.T) {
			idemtest.RunTx(t, store, transactional(o, insert), w.effects)

			flawed := &report{TB: t}
			idemtest.RunTx(flawed, store, transactional(o, func(ctx context.Context, tx TX) (string, error) {
				w.call("mails", "")
				return insert(ctx, tx)
			}), w.effects)
			flawed.wantFailure("before the commit", "mails: got 2, want 1")
		})
	}
}
