package transactions

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const schema = `
CREATE TABLE accounts (tenant text PRIMARY KEY, balance bigint);
CREATE TABLE attempts (tenant text DEFAULT current_setting('app.tenant'), amount bigint, paid boolean);
INSERT INTO accounts VALUES ('acme', 100), ('globex', 100);

ALTER TABLE accounts ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON accounts USING (tenant = current_setting('app.tenant'));

DO $$ BEGIN CREATE ROLE app LOGIN; EXCEPTION WHEN duplicate_object THEN END $$;
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app`

const balances = "SELECT tenant, balance FROM accounts"

// A bank runs as an ordinary role, which row-level security applies to.
type bank struct {
	try.Database
	api       *IdempotentService
	refreshed []string // the balances that another connection saw from the hook
}

func open(t *testing.T) *bank {
	b := &bank{Database: try.Open(t, schema)}
	pool := try.Connect(t, strings.Replace(b.URL, "postgres@", "app@", 1)+"&pool_max_conns=1")
	svc := &Service{refreshBalance: func(context.Context) { b.refreshed = append(b.refreshed, b.Rows(balances)) }}
	api, err := NewIdempotentService(svc, pgstore.New(pool), ServiceScopes{Tenant: auth.TenantID},
		idempotent.WithTxContext(enterTenant))
	try.Must(t, err)
	try.ShutDown(t, api)
	b.api = api
	return b
}

func (b *bank) withdraw(t *testing.T, tenant string, amount int64) error {
	_, err := b.api.Withdraw(auth.WithTenant(t.Context(), tenant), "k", amount)
	return err
}

func TestEachTenantReachesOnlyItsOwnRows(t *testing.T) {
	b := open(t)
	for range 2 {
		try.Must(t, b.withdraw(t, "acme", 30))
		try.Must(t, b.withdraw(t, "globex", 5))
	}
	b.Want(balances, "(acme,70) (globex,95)")
	b.Want("SELECT * FROM attempts", "(acme,30,t) (globex,5,t)")
}

func TestDeclinedAttemptIsAuditedOnce(t *testing.T) {
	b := open(t)
	for range 2 {
		if err := b.withdraw(t, "acme", 500); !errors.Is(err, errDeclined) {
			t.Errorf("got %v", err)
		}
		b.Exec("UPDATE accounts SET balance = 1000")
	}
	b.Want("SELECT * FROM attempts", "(acme,500,f)")
}

func TestHookRunsOnceAndOnlyAfterACommit(t *testing.T) {
	b := open(t)
	b.Exec("CREATE TABLE nothing (id bigint PRIMARY KEY)")
	b.Exec("ALTER TABLE attempts ADD CONSTRAINT fails_at_commit FOREIGN KEY (amount) REFERENCES nothing INITIALLY DEFERRED")
	if err := b.withdraw(t, "acme", 30); err == nil {
		t.Errorf("got %v", err)
	}
	b.Exec("ALTER TABLE attempts DROP CONSTRAINT fails_at_commit")
	try.Must(t, b.withdraw(t, "acme", 30))
	try.Must(t, b.withdraw(t, "acme", 30))
	if !slices.Equal(b.refreshed, []string{"(acme,70) (globex,100)"}) {
		t.Errorf("the hook saw %q", b.refreshed)
	}
}
