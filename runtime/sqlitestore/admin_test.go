package sqlitestore_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

// Each page must start where the last ended, or a scan takes quadratic time.
func TestListingSeeksInAnIndex(t *testing.T) {
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "plans.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	source, err := os.ReadFile("../../queries/sqlite/admin.sql")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"Page": "((scope,key)>(?,?))", "PageUnresolved": "idempotency_records_state"} {
		_, query, _ := strings.Cut(string(source), "-- name: "+name+" :many")
		query, _, _ = strings.Cut(query, ";")
		var ignored int
		var plan string
		row := store.DB().QueryRow("EXPLAIN QUERY PLAN "+query, sql.Named("scope", "a"), sql.Named("key", "k"), sql.Named("size", 1))
		if err := row.Scan(&ignored, &ignored, &ignored, &plan); err != nil || !strings.Contains(plan, want) {
			t.Errorf("%s: got %q (%v), want %s", name, plan, err, want)
		}
	}
}
