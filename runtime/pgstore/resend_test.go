package pgstore_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

// With no arguments, pgx uses the simple protocol. database/sql sends a statement
// again if the driver says that it never left.
func TestStatementWhoseReplyIsLostIsNotSentAgain(t *testing.T) {
	t.Parallel()
	proxy, url := testserver.ProxyURL(t, testserver.Postgres(t))
	pool, err := pgxpool.New(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	store := pgstore.OpenSQL(pool)
	if err := store.Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := pool.Exec(t.Context(), "CREATE TABLE charges (amount int)"); err != nil {
		t.Fatal(err)
	}
	m := testmethod.Leased(t, store, testmethod.Op{}, func(ctx context.Context) (string, error) {
		_, err := store.DB().ExecContext(ctx, "INSERT INTO charges VALUES (5)")
		return "ok", err
	})

	proxy.Once("INSERT INTO charges", testserver.CutAfter)
	if answer, err := m.Try(t.Context(), "k"); err == nil {
		t.Errorf("the lost reply was hidden, and the answer is %q", answer)
	}
	m.Want("k", "outcome-unknown")
	var rows int
	if err := pool.QueryRow(t.Context(), "SELECT count(*) FROM charges").Scan(&rows); err != nil || rows != 1 {
		t.Errorf("%d rows for one request: %v", rows, err)
	}
}
