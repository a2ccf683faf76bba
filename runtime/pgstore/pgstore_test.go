package pgstore_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/storetest"
)

func TestMain(m *testing.M) { testserver.Main(m) }

type fixture struct {
	*pgstore.Store
	t    *testing.T
	pool *pgxpool.Pool
}

func connect(t *testing.T, url string) fixture {
	t.Helper()
	if !strings.Contains(url, "pool_max_conns") {
		url += "&pool_max_conns=8"
	}
	pool, err := pgxpool.New(context.Background(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return fixture{pgstore.New(pool), t, pool}
}

// open connects, and creates the store's table and one for effects.
func open(t *testing.T, url string) fixture {
	t.Helper()
	f := connect(t, url)
	if err := f.Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.exec("CREATE TABLE IF NOT EXISTS effects (name text)")
	return f
}

func (f fixture) exec(sql string) {
	f.t.Helper()
	if _, err := f.pool.Exec(f.t.Context(), sql); err != nil {
		f.t.Fatal(err)
	}
}

func write(ctx context.Context, tx pgx.Tx, name string) error {
	_, err := tx.Exec(ctx, "INSERT INTO effects VALUES ($1)", name)
	return err
}

func (f fixture) count(ctx context.Context, name string) (n int, err error) {
	err = f.pool.QueryRow(ctx, "SELECT count(*) FROM effects WHERE name = $1", name).Scan(&n)
	return n, err
}

func (f fixture) wantRows(want int) {
	f.t.Helper()
	if got, err := f.count(f.t.Context(), "row"); got != want || err != nil {
		f.t.Fatalf("%d rows (%v), want %d", got, err, want)
	}
}

type body = func(context.Context, pgx.Tx) error

// method writes a row, and then calls then.
func (f fixture) method(op testmethod.Op, then body, opts ...idempotent.Option) testmethod.Method {
	return testmethod.Transactional(f.t, f.Store, op, func(ctx context.Context, tx pgx.Tx) (string, error) {
		if err := write(ctx, tx, "row"); err != nil {
			return "", err
		}
		return "ok", then(ctx, tx)
	}, opts...)
}

func (f fixture) plain(then body) testmethod.Method { return f.method(testmethod.Op{}, then) }

func succeed(context.Context, pgx.Tx) error { return nil }

func run(sql string) body {
	return func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, sql)
		return err
	}
}

func database(t *testing.T, url string) storetest.Database[pgx.Tx] {
	f := open(t, url)
	return storetest.Database[pgx.Tx]{
		Store: f.Store, Write: write, Count: f.count,
		Reopen: func(t *testing.T, relay func(string) string) idempotent.TxStore[pgx.Tx] {
			return connect(t, testserver.Via(t, url, relay)).Store
		},
	}
}

func wireSuite(t *testing.T, url string) {
	db := database(t, url)
	db.WireOnly = true
	storetest.RunTx(t, db)
}

func TestStore(t *testing.T) {
	t.Parallel()
	t.Run("cache_statement", func(t *testing.T) {
		t.Parallel()
		storetest.RunTx(t, database(t, testserver.Postgres(t)))
	})
	for _, mode := range []string{"cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			wireSuite(t, testserver.Postgres(t)+"&default_query_exec_mode="+mode)
		})
	}
	t.Run("serializable by default", func(t *testing.T) {
		t.Parallel()
		wireSuite(t, testserver.Postgres(t)+"&default_transaction_isolation=serializable")
	})
	t.Run("PgBouncer", func(t *testing.T) {
		t.Parallel()
		wireSuite(t, testserver.PgBouncer(t, testserver.Postgres(t))+"&default_query_exec_mode=cache_describe")
	})
}

func TestPgBouncerWorksInEveryModeWithoutNamedStatements(t *testing.T) {
	url := testserver.PgBouncer(t, testserver.Postgres(t))
	for i, mode := range []string{"cache_describe", "describe_exec", "exec", "simple_protocol"} {
		f := open(t, url+"&default_query_exec_mode="+mode)
		m := f.plain(succeed)
		parallel(20, func(key string) {
			m.Want(mode+key, "ok")
			m.Want(mode+key, "ok again")
		})
		f.wantRows(20 * (i + 1))
	}
}

func TestManyCanMigrateAtOnce(t *testing.T) {
	f := connect(t, testserver.Postgres(t))
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if err := f.Migrate(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	f.exec("INSERT INTO idempotency_migrations VALUES (99)")
	if err := f.Migrate(t.Context()); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Fatalf("on a newer schema: %v", err)
	}
}

func TestMissingTableNamesTheFix(t *testing.T) {
	_, err := connect(t, testserver.Postgres(t)).plain(succeed).Try(t.Context(), "k")
	if !errors.Is(err, idempotent.ErrUnavailable) || !strings.Contains(err.Error(), "Migrate") {
		t.Fatal(err)
	}
}

func TestTablesInTwoSchemasDoNotShareKeys(t *testing.T) {
	url := testserver.Postgres(t)
	connect(t, url).exec("CREATE SCHEMA a; CREATE SCHEMA b")
	a, b := open(t, url+"&search_path=a"), open(t, url+"&search_path=b")
	a.plain(func(context.Context, pgx.Tx) error {
		b.plain(succeed).Want("k", "ok")
		return nil
	}).Want("k", "ok")
	a.wantRows(1)
	b.wantRows(1)
}
