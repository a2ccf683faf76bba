package main

import (
	"net/http/httptest"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/examples/payments/billing"
	"github.com/idemgen/idemgen/examples/payments/db"
	"github.com/idemgen/idemgen/examples/payments/provider"
	"github.com/idemgen/idemgen/examples/quickstart/auth"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestPayIsSafeToRetry(t *testing.T) {
	pool, bank, ctx := openDatabase(t), new(provider.Server), auth.WithTenant(t.Context(), "acme")
	bankServer := httptest.NewServer(bank)
	defer bankServer.Close()

	idemtest.RunTx(t, pgstore.New(pool), func(store idempotent.TxStore[pgx.Tx]) (idemtest.Service, error) {
		svc := &billing.Service{Provider: provider.Client{URL: bankServer.URL}}
		api, err := billing.NewIdempotentService(svc, store, billing.ServiceScopes{Tenant: auth.TenantID}, idempotent.WithResumeContext(asTenant))
		send := func(key string) (any, error) {
			return api.Pay(ctx, key, billing.PayInvoice{Invoice: "INV-" + key, Amount: 4200})
		}
		return idemtest.Service{Send: send, Shutdown: api.Shutdown}, err
	}, func() (idemtest.Effects, error) {
		charges, _ := bank.Ledger()
		payments, err := db.New(pool).CountPayments(ctx)
		return idemtest.Effects{"charges": len(charges), "payments": int(payments)}, err
	})
}

func openDatabase(t *testing.T) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), testserver.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	if _, err := pool.Exec(t.Context(), schema); err != nil {
		t.Fatal(err)
	}
	if err := pgstore.New(pool).Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	return pool
}
