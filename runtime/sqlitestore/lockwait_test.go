package sqlitestore_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

func TestWaitForAnotherWritersLockEndsAtTheStoreTimeout(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "shared.db")
	store, err := sqlitestore.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	other, err := sql.Open("sqlite", path+"?_txlock=immediate")
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	lock, err := other.BeginTx(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	// SQLite's own limit is longer. A call that is still waiting by now gets the lock, and runs.
	giveUp := time.AfterFunc(20*time.Second, func() { _ = lock.Rollback() })

	runs, limit := 0, idempotent.WithStoreTimeout(50*time.Millisecond)
	testmethod.Transactional(t, store, testmethod.Op{}, func(context.Context, *sql.Tx) (string, error) {
		runs++
		return "ok", nil
	}, limit).Want("transactional", "unavailable")
	testmethod.Leased(t, store, testmethod.Op{}, func(context.Context) (string, error) {
		runs++
		return "ok", nil
	}, limit).Want("leased", "unavailable")
	if held := giveUp.Stop(); !held || runs != 0 {
		t.Fatalf("the calls ended while the lock was held: %v; %d ran", held, runs)
	}
	if err := lock.Rollback(); err != nil {
		t.Fatal(err)
	}
}
