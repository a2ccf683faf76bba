package pgstore_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/storetest"
)

const oddSchema = `It's "odd"; $1 \ --`

func TestSchemaOption(t *testing.T) {
	t.Parallel()
	url := testserver.Postgres(t)
	f := connect(t, url)
	f.Store = pgstore.New(f.pool, pgstore.WithSchema(oddSchema))
	if _, err := f.plain(succeed).Try(t.Context(), "k"); err == nil || !strings.Contains(err.Error(), "idemctl migrate") {
		t.Fatalf("before migrating: %v", err)
	}
	if err := errors.Join(f.Migrate(t.Context()), f.Migrate(t.Context())); err != nil {
		t.Fatal(err)
	}
	f.exec("CREATE TABLE effects (name text)")
	storetest.RunTx(t, storetest.Database[pgx.Tx]{
		Store: f.Store, Write: write, Count: f.count, WireOnly: true,
		Reopen: func(t *testing.T, relay func(string) string) idempotent.TxStore[pgx.Tx] {
			return pgstore.New(connect(t, testserver.Via(t, url, relay)).pool, pgstore.WithSchema(oddSchema))
		},
	})
	var schema string
	if err := f.pool.QueryRow(t.Context(), "SELECT string_agg(DISTINCT schemaname, ',') FROM pg_tables WHERE tablename LIKE 'idem%'").Scan(&schema); schema != oddSchema {
		t.Fatalf("the tables are in %q, %v", schema, err)
	}
}

func TestPrintedMigrationWorks(t *testing.T) {
	f := connect(t, testserver.Postgres(t))
	f.exec(pgstore.MigrationSQL(pgstore.WithSchema(oddSchema)) + "CREATE TABLE effects (name text)")
	f.Store = pgstore.New(f.pool, pgstore.WithSchema(oddSchema))
	f.plain(succeed).Want("k", "ok")
}

func TestNewerSchemaIsRefused(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	f.exec("INSERT INTO idempotency_migrations VALUES (99)")
	if _, err := f.plain(succeed).Try(t.Context(), "k"); !errors.Is(err, idempotent.ErrUnavailable) || !strings.Contains(err.Error(), "upgrade idemgen") {
		t.Fatal(err)
	}
	f.wantRows(0)
}

func TestByScopeKeepsEachTenantInItsDatabase(t *testing.T) {
	tenants := map[string]fixture{"a": open(t, testserver.Postgres(t)), "b": open(t, testserver.Postgres(t))}
	store := pgstore.ByScope(func(_ context.Context, scope string) (*pgxpool.Pool, error) { return tenants[scope].pool, nil })
	as := func(tenant string) testmethod.Method {
		scopes := []gen.Scope{{Name: "tenant", Value: func(context.Context) (string, error) { return tenant, nil }}}
		return fixture{Store: store, t: t}.method(testmethod.Op{Scopes: scopes}, succeed)
	}
	for name, f := range tenants {
		as(name).Want("k", "ok")
		as(name).Want("k", "ok again")
		f.wantRows(1)
		f.exec("UPDATE idempotency_records SET expires_at = now()")
	}
	as("stranger").Want("k", "unavailable")
	if n, err := store.Sweep(t.Context(), 10); n != 2 || err != nil {
		t.Fatalf("swept %d, %v", n, err)
	}
	tenants["a"].pool.Close()
	if _, err := store.Sweep(t.Context(), 10); err != nil {
		t.Fatalf("with a pool closed: %v", err)
	}
}
