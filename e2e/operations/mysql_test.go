package operations_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/otelidem"
)

func openMySQL(t testing.TB) (*sql.DB, *mysqlstore.Store) {
	db := must(sql.Open("mysql", testserver.MySQL(t)))
	t.Cleanup(func() { _ = db.Close() })
	store := mysqlstore.New(db)
	check(t, store.Migrate(t.Context()))
	return db, store
}

func TestGaugesFollowMySQL(t *testing.T) {
	db, store := openMySQL(t)
	m := newTelemetry(t)
	watch(t, store, m, otelidem.WithStuckAfter(50*time.Millisecond))
	m.followLeasedCall(store)
	check(t, db.Close())
	m.await(map[string]int64{})
}

func TestSweeperOnMySQLTakesOnlyWhatHasExpired(t *testing.T) {
	db, store := openMySQL(t)
	brief := testmethod.Op{TTL: time.Millisecond}
	testmethod.Leased(t, store, brief, func(context.Context) (string, error) { return "", errors.New("the line went dead") }).Want("held", "outcome-unknown")
	done := func(context.Context, *sql.Tx) (string, error) { return "done", nil }
	testmethod.Transactional(t, store, testmethod.Op{}, done).Want("kept", "done")
	sweeping := testmethod.Transactional(t, store, brief, done, idempotent.WithSweepInterval(50*time.Millisecond))
	check(t, sweeping.Start())
	sweeping.Want("swept", "done")
	testserver.Eventually(t, "the sweeper", func() bool {
		var keys string
		check(t, db.QueryRow("SELECT group_concat(`key` ORDER BY `key`) FROM idempotency_records").Scan(&keys))
		return keys == "held,kept"
	})
}
