package main

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

func TestCreateIsSafeToRetry(t *testing.T) {
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "orders.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	if _, err := store.DB().Exec(schema); err != nil {
		t.Fatal(err)
	}
	idemtest.RunTx(t, store, func(store idempotent.TxStore[*sql.Tx]) (idemtest.Service, error) {
		api, err := NewIdempotentService(&Service{}, store, ServiceScopes{Tenant: tenantID})
		send := func(key string) (any, error) { return api.Create(t.Context(), key, CreateOrder{"tea", 500}) }
		return idemtest.Service{Send: send, Shutdown: api.Shutdown}, err
	}, func() (idemtest.Effects, error) {
		var orders int
		err := store.DB().QueryRow("SELECT count(*) FROM orders").Scan(&orders)
		return idemtest.Effects{"orders": orders}, err
	})
}
