package sqlitestore_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

// Each page or batch must go straight to its rows, or the whole job takes quadratic time.
func TestListingAndSweepingSeekInAnIndex(t *testing.T) {
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "plans.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	for _, c := range []struct{ file, name, want string }{
		{"admin.sql", "Page", "((scope,key)>(?,?))"},
		{"admin.sql", "PageUnresolved", "idempotency_records_state (state=?)"},
		{"admin.sql", "PageUnresolved", "idempotency_records_state (state=? AND expires_at>?)"},
		{"records.sql", "Renew", "(scope=? AND key=?)"},
		{"records.sql", "Sweep", "(scope=? AND key=?)"},
	} {
		source, err := os.ReadFile("../../queries/sqlite/" + c.file)
		if err != nil {
			t.Fatal(err)
		}
		_, query, _ := strings.Cut(string(source), "-- name: "+c.name+" :")
		_, query, _ = strings.Cut(query, "\n")
		query, _, _ = strings.Cut(query, ";")
		if plan := planOf(t, store.DB(), query); !strings.Contains(plan, c.want) {
			t.Errorf("%s: got %q, want %s", c.name, plan, c.want)
		}
	}
}

func planOf(t *testing.T, db *sql.DB, query string) (plan string) {
	rows, err := db.Query("EXPLAIN QUERY PLAN "+query, sql.Named("scope", "a"), sql.Named("key", "k"), sql.Named("size", 1),
		sql.Named("owner", 1), sql.Named("expires_at", 1), sql.Named("now", 1), sql.Named("batch", 1))
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	for rows.Next() {
		var ignored int
		var step string
		if err := rows.Scan(&ignored, &ignored, &ignored, &step); err != nil {
			t.Fatal(err)
		}
		plan += step + "\n"
	}
	if err := rows.Err(); err != nil {
		t.Fatal(err)
	}
	return plan
}
