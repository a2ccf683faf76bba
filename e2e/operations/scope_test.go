package operations_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestEachTenantsRecordsStayInItsDatabase(t *testing.T) {
	pools := map[string]*pgxpool.Pool{}
	pools["acme"], _ = openPostgres(t)
	pools["bolt"], _ = openPostgres(t)

	store := pgstore.ByScope(func(_ context.Context, scope string) (*pgxpool.Pool, error) {
		values := scope[strings.Index(scope, "/")+1:] // after any keyspace
		tenant, _, _ := strings.Cut(values, ",")
		if pool := pools[tenant]; pool != nil {
			return pool, nil
		}
		return nil, errors.New("the tenant has no database")
	})

	api := must(shop.NewIdempotentPgx(shop.Pgx{}, store, shop.PgxScopes{Tenant: shop.Tenant}))
	defer func() { check(t, api.Shutdown(t.Context())) }()
	for _, tenant := range []string{"acme", "bolt", "acme"} {
		must(api.Create(shop.WithTenant(t.Context(), tenant), "k", shop.CreateOrder{ProductID: tenant}))
	}
	for tenant, pool := range pools {
		var got string
		check(t, pool.QueryRow(t.Context(), "SELECT string_agg(scope || ' ' || product_id, ', ') FROM idempotency_records, orders").Scan(&got))
		if got != tenant+" "+tenant {
			t.Errorf("the database of %s holds %s", tenant, got)
		}
	}
}
