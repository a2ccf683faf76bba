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
		{"admin.sql", "PageUnresolved", "idempotency_records_state"},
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
		var ignored int
		var plan string
		row := store.DB().QueryRow("EXPLAIN QUERY PLAN "+query, sql.Named("scope", "a"), sql.Named("key", "k"), sql.Named("size", 1),
			sql.Named("owner", 1), sql.Named("expires_at", 1), sql.Named("now", 1), sql.Named("batch", 1))
		if err := row.Scan(&ignored, &ignored, &ignored, &plan); err != nil || !strings.Contains(plan, c.want) {
			t.Errorf("%s: got %q (%v), want %s", c.name, plan, err, c.want)
		}
	}
}
