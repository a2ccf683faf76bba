package main

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/idemgen/idemgen/examples/quickstart/auth"
	"github.com/idemgen/idemgen/examples/quickstart/db"
	"github.com/idemgen/idemgen/examples/quickstart/orders"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

func TestCreateIsSafeToRetry(t *testing.T) {
	store, ctx := openStore(t), auth.WithTenant(t.Context(), "acme")
	start := func(store idempotent.TxStore[*sql.Tx]) (idemtest.Service, error) {
		api, err := orders.NewIdempotentService(&orders.Service{}, store, orders.ServiceScopes{Tenant: auth.TenantID})
		send := func(key string) (any, error) {
			return api.Create(ctx, key, orders.CreateOrder{ProductID: "book", Amount: 1999})
		}
		return idemtest.Service{Send: send, Shutdown: api.Shutdown}, err
	}
	idemtest.RunTx(t, store, start, func() (idemtest.Effects, error) {
		n, err := db.New(store.DB()).CountOrders(ctx)
		return idemtest.Effects{"orders": int(n)}, err
	})
}

func openStore(t *testing.T) *sqlitestore.Store {
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "orders.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	if _, err := store.DB().Exec(schema); err != nil {
		t.Fatal(err)
	}
	return store
}
