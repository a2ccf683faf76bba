// Package try holds what the tests of the how-to pages share.
package try

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

// Orders is the schema that most pages use.
const Orders = `CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, tenant text, item text, amount bigint)`

// A Database is one test's PostgreSQL database.
type Database struct {
	URL  string
	Pool *pgxpool.Pool
	t    *testing.T
}

// Open creates a database with the store's table and schema's.
func Open(t *testing.T, schema string) Database {
	t.Helper()
	url := testserver.Postgres(t)
	db := Database{url, Connect(t, url), t}
	Must(t, pgstore.New(db.Pool).Migrate(t.Context()))
	db.Exec(schema)
	return db
}

// Connect returns a pool that closes when the test ends.
func Connect(t *testing.T, url string) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), url)
	Must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// Exec runs statements that must succeed.
func (db Database) Exec(sql string) {
	db.t.Helper()
	_, err := db.Pool.Exec(db.t.Context(), sql)
	Must(db.t, err)
}

// Rows returns what query selects, sorted, as in "(acme,5) (globex,7)".
func (db Database) Rows(query string) string {
	db.t.Helper()
	rows, _ := db.Pool.Query(context.Background(), "SELECT q::text FROM ("+query+") q ORDER BY 1")
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	Must(db.t, err)
	return strings.Join(texts, " ")
}

// Want checks the [Database.Rows] of query.
func (db Database) Want(query, rows string) {
	db.t.Helper()
	if got := db.Rows(query); got != rows {
		db.t.Errorf("%s: got %q, want %q", query, got, rows)
	}
}

// ShutDown shuts a wrapper down when the test ends.
func ShutDown(t *testing.T, wrapper interface{ Shutdown(context.Context) error }) {
	t.Cleanup(func() { Must(t, wrapper.Shutdown(context.Background())) })
}

// Must ends the test if err is not nil.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
