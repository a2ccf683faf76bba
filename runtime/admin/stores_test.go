package admin_test

import (
	"database/sql"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
	"github.com/idemgen/idemgen/runtime/storage"
)

func TestMain(m *testing.M) { testserver.Main(m) }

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

// A fixture is an empty store.
type fixture struct {
	*testing.T
	store admin.Store
	// keepsExpired is false for Redis, which deletes expired records by itself.
	keepsExpired bool
}

func migratedPool(t *testing.T, opts ...pgstore.Option) *pgxpool.Pool {
	pool := must(pgxpool.New(t.Context(), testserver.Postgres(t)))
	t.Cleanup(pool.Close)
	check(t, pgstore.New(pool, opts...).Migrate(t.Context()))
	return pool
}

func redisFixture(t *testing.T, client redis.UniversalClient) fixture {
	t.Cleanup(func() { _ = client.Close() })
	// The prefix would match these strangers, if it were taken as a pattern.
	check(t, client.HSet(t.Context(), "ia:acme|stranger", "revision", 1, "state", "unknown").Err())
	check(t, client.Set(t.Context(), "i[a]:acme|text", "not a record", 0).Err())
	return fixture{t, must(redisstore.New(t.Context(), client, redisstore.WithPrefix("i[a]:"))), false}
}

var stores = map[string]func(*testing.T) fixture{
	"memory": func(t *testing.T) fixture { return fixture{t, memstore.New(), true} },
	"sqlite": func(t *testing.T) fixture {
		store := must(sqlitestore.Open(filepath.Join(t.TempDir(), "test.db")))
		t.Cleanup(func() { check(t, store.Close()) })
		return fixture{t, store, true}
	},
	"pgx": func(t *testing.T) fixture {
		schema := pgstore.WithSchema("Odd name")
		return fixture{t, pgstore.New(migratedPool(t, schema), schema), true}
	},
	"sql": func(t *testing.T) fixture {
		db := must(sql.Open("pgx", migratedPool(t).Config().ConnString()))
		t.Cleanup(func() { check(t, db.Close()) })
		return fixture{t, pgstore.NewSQL(db), true}
	},
	"mysql": func(t *testing.T) fixture {
		db := must(sql.Open("mysql", testserver.MySQL(t)))
		t.Cleanup(func() { check(t, db.Close()) })
		store := mysqlstore.New(db)
		check(t, store.Migrate(t.Context()))
		return fixture{t, store, true}
	},
	"redis": func(t *testing.T) fixture {
		return redisFixture(t, redis.NewClient(&redis.Options{Addr: testserver.StartRedis(t).Addr}))
	},
	"cluster": func(t *testing.T) fixture {
		return redisFixture(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: testserver.StartRedisCluster(t)}))
	},
}

func onEveryStore(t *testing.T, test func(fixture)) {
	t.Parallel()
	for name, open := range stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(open(t))
		})
	}
}

// Beside the stored states, put takes these.
const (
	lapsed  = "lapsed" // processing, past its lease
	expired = admin.Expired
)

// put stores a record whose label is its key.
func (f fixture) put(scope, key, operation string, state idempotent.State) {
	f.Helper()
	ttl := time.Hour
	switch state {
	case lapsed:
		state, ttl = idempotent.StateProcessing, -time.Second
	case expired:
		state, ttl = idempotent.StateCompleted, -time.Second
	case admin.Partial:
		state, ttl = idempotent.StateRetryable, storage.Forever
	case idempotent.StateUnknown:
		ttl = 0
	}
	_, ok, err := f.store.Swap(f.Context(), idempotent.Write{ID: idempotent.ID{Scope: scope, Key: key}, TTL: ttl, Record: idempotent.Record{
		State: state, Operation: operation, Label: key, Hash: []byte{1}, Revision: 1, Owner: 1, Status: 200,
	}})
	if !ok {
		f.Fatalf("storing %s %s: %v", scope, key, err)
	}
}

func (f fixture) entries(filter admin.Filter) (all []admin.Entry) {
	f.Helper()
	for e, err := range admin.List(f.Context(), f.store, filter) {
		check(f.T, err)
		all = append(all, e)
	}
	return all
}

// want compares the matches' scopes and keys, written as "scope:key scope:key ".
func (f fixture) want(filter admin.Filter, want string) {
	f.Helper()
	var got string
	for _, e := range f.entries(filter) {
		got += e.Scope + ":" + e.Key + " "
	}
	if got != want {
		f.Errorf("%+v lists %q, want %q", filter, got, want)
	}
}

func in(states ...idempotent.State) admin.Filter { return admin.Filter{States: states} }
