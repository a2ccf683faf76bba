package pgstore_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/storetest"
)

// A sqlFixture is a database/sql store, and a pgx one on the same table.
type sqlFixture struct {
	fixture
	db    *sql.DB
	store *pgstore.SQLStore
}

func openSQL(t *testing.T, url string) sqlFixture {
	t.Helper()
	db, err := sql.Open("pgx", url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	store := pgstore.NewSQL(db)
	if err := store.Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	return sqlFixture{open(t, url), db, store}
}

func writeSQL(ctx context.Context, tx *sql.Tx, name string) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES ($1)", name)
	return err
}

type sqlBody = func(context.Context, *sql.Tx) error

func (f sqlFixture) sqlMethod(op testmethod.Op, then sqlBody) testmethod.Method {
	return testmethod.Transactional(f.t, f.store, op, func(ctx context.Context, tx *sql.Tx) (string, error) {
		return "ok", errors.Join(writeSQL(ctx, tx, "row"), then(ctx, tx))
	})
}

func runSQL(query string, then error) sqlBody {
	return func(ctx context.Context, tx *sql.Tx) error {
		_, _ = tx.ExecContext(ctx, query)
		return then
	}
}

func TestSQLStore(t *testing.T) {
	t.Parallel()
	for _, isolation := range []string{"read%20committed", "serializable"} {
		t.Run(isolation, func(t *testing.T) {
			t.Parallel()
			url := testserver.Postgres(t) + "&default_transaction_isolation=" + isolation
			f := openSQL(t, url)
			storetest.RunTx(t, storetest.Database[*sql.Tx]{
				Store: f.store, Write: writeSQL, Count: f.count, WireOnly: isolation == "serializable",
				Reopen: func(t *testing.T, relay func(string) string) idempotent.TxStore[*sql.Tx] {
					return openSQL(t, testserver.Via(t, url, relay)).store
				},
			})
		})
	}
}

func TestSQLRollbacksAndSwallowedErrorsAreNotASuccess(t *testing.T) {
	f := openSQL(t, testserver.Postgres(t))
	f.sqlMethod(testmethod.Op{}, func(_ context.Context, tx *sql.Tx) error { return tx.Rollback() }).Want("k", "internal")
	f.sqlMethod(testmethod.Op{}, runSQL("SELECT 1/0", nil)).Want("k", "internal")
	m := f.sqlMethod(testmethod.Op{}, runSQL("SELECT 1/0", errTaken))
	m.Want("k", "taken")
	m.Want("k", "taken again")
	f.wantRows(0)
}

func TestSQLSerializableNeighboursDoNotConflict(t *testing.T) {
	f := openSQL(t, testserver.Postgres(t))
	m := f.sqlMethod(testmethod.Op{Isolation: sql.LevelSerializable}, runSQL("SELECT pg_sleep(0.005)", nil))
	parallel(200, func(key string) { m.Want(key, "ok") })
	f.wantRows(200)
}

func TestBothDriversShareKeys(t *testing.T) {
	f := openSQL(t, testserver.Postgres(t))
	onSQL := f.sqlMethod(testmethod.Op{}, func(context.Context, *sql.Tx) error {
		f.plain(succeed).Want("a", "in-progress")
		return nil
	})
	onSQL.Want("a", "ok")
	f.plain(succeed).Want("a", "ok again")
	f.plain(func(context.Context, pgx.Tx) error {
		onSQL.Want("b", "in-progress")
		return nil
	}).Want("b", "ok")
	onSQL.Want("b", "ok again")
	f.wantRows(2)
}

func TestSQLLeaseOutlivesAnExhaustedPool(t *testing.T) {
	t.Parallel()
	f := openSQL(t, testserver.Postgres(t))
	hogs, stop := context.WithCancel(t.Context())
	defer stop()
	testmethod.Leased(t, f.store, testmethod.Op{}, func(ctx context.Context) (string, error) {
		for range 16 {
			go func() { _, _ = f.db.ExecContext(hogs, "SELECT pg_sleep(60)") }()
		}
		time.Sleep(7 * time.Second)
		return "ok", context.Cause(ctx)
	}, idempotent.WithLease(3*time.Second)).Want("k", "ok")
	f.plain(succeed).Want("k", "ok again")
	stop()
	testserver.Eventually(t, "the kept connection to go back", func() bool { return f.db.Stats().InUse == 0 })
}
