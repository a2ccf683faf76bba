package guarantees_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

// commitCounter reads the protocol's trace for the server's COMMIT tags.
type commitCounter struct{ atomic.Int64 }

func (c *commitCounter) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("CommandComplete")) && bytes.Contains(line, []byte(`"COMMIT"`)) {
		c.Add(1)
	}
	return len(line), nil
}

func TestProtectionAddsNoRoundTripAndNoCommit(t *testing.T) {
	// A server of its own, so that every transaction ID is this test's.
	proxy, url := testserver.ProxyURL(t, testserver.StartPostgres(t, "autovacuum=off").Database(t))
	var commits commitCounter
	config := must(pgxpool.ParseConfig(url + "&pool_max_conns=1"))
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	config.AfterConnect = func(_ context.Context, conn *pgx.Conn) error {
		conn.PgConn().Frontend().Trace(&commits, pgproto3.TracerOptions{})
		return nil
	}
	pool := must(pgxpool.NewWithConfig(t.Context(), config))
	defer pool.Close()
	store := pgstore.New(pool)
	check(t, store.Migrate(t.Context()))
	must(pool.Exec(t.Context(), shop.PostgresSchema))
	service := must(shop.NewIdempotentPgx(shop.Pgx{}, store, shop.PgxScopes{Tenant: shop.Tenant}))
	defer func() { check(t, service.Shutdown(t.Context())) }()

	nextXID := func() (xid int64) {
		check(t, pool.QueryRow(t.Context(), "SELECT txid_snapshot_xmax(txid_current_snapshot())").Scan(&xid))
		return xid
	}
	const requests = 20
	for name, h := range map[string]http.Handler{"unprotected": shop.Unprotected(shop.InTransaction(pool)), "generated": service.CreateHandler()} {
		url := serve(t, shop.SignIn(h))
		post(url, "prepares the statements")
		xid := nextXID()
		trips, committed := proxy.RoundTrips(), commits.Load()
		for i := range requests {
			if a := post(url, fmt.Sprint(i)); a.status != http.StatusCreated {
				t.Fatalf("%s: %+v", name, a)
			}
		}
		got := [3]int64{proxy.RoundTrips() - trips, commits.Load() - committed, nextXID() - xid}
		if want := [3]int64{3 * requests, requests, requests}; got != want {
			t.Errorf("%s: round trips, commits and writing transactions are %v, want %v", name, got, want)
		}
	}
}
