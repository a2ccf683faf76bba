package pgstore_test

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"testing"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/sqlhandle"
	"github.com/idemgen/idemgen/runtime/storetest"
)

// A poolFixture is an OpenSQL store, and a pgx one on the same pool.
type poolFixture struct {
	fixture
	store *pgstore.PoolStore
}

func openPool(t *testing.T, url string) poolFixture {
	f := open(t, url)
	store := pgstore.OpenSQL(f.pool)
	t.Cleanup(func() { _ = store.DB().Close() })
	return poolFixture{f, store}
}

func (f poolFixture) sqlMethod(then sqlBody) testmethod.Method {
	return testmethod.Transactional(f.t, f.store, testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) (string, error) {
		return "ok", errors.Join(writeSQL(ctx, tx, "row"), then(ctx, tx))
	})
}

func succeedSQL(context.Context, *sql.Tx) error { return nil }

func TestOpenSQLStore(t *testing.T) {
	t.Parallel()
	url := testserver.Postgres(t)
	f := openPool(t, url)
	storetest.RunTx(t, storetest.Database[*sql.Tx]{
		Store: f.store, Write: writeSQL, Count: f.count,
		Reopen: func(t *testing.T, relay func(string) string) idempotent.TxStore[*sql.Tx] {
			return openPool(t, testserver.Via(t, url, relay)).store
		},
	})
}

func TestOpenSQLTakesThreeRoundTripsOrTwoWhenQueued(t *testing.T) {
	proxy, url := testserver.ProxyURL(t, testserver.Postgres(t))
	f := openPool(t, url+"&pool_max_conns=1")
	m, n := f.sqlMethod(succeedSQL), 0
	wantTwoTrips(f.fixture, proxy, m)
	testserver.Eventually(t, "three round trips", func() bool {
		n++
		before := proxy.RoundTrips()
		m.Want(strconv.Itoa(n), "ok")
		return proxy.RoundTrips()-before == 3
	})
}

func TestOpenSQLMethodCommitsNothingEarly(t *testing.T) {
	f := openPool(t, testserver.Postgres(t))
	commit, err := f.store.DB().PrepareContext(t.Context(), "COMMIT")
	if err != nil {
		t.Fatal(err)
	}
	defer commit.Close()
	for i, end := range []sqlBody{
		func(_ context.Context, tx *sql.Tx) error { return tx.Commit() },
		func(_ context.Context, tx *sql.Tx) error { return tx.Rollback() },
		func(ctx context.Context, tx *sql.Tx) error {
			_, _ = tx.StmtContext(ctx, commit).ExecContext(ctx) //nolint:sqlclosecheck // it ends with tx
			return nil
		},
		runSQL("COMMIT", nil), runSQL("SELECT 1; END; BEGIN", nil), runSQL("ROLLBACK", nil), runSQL("SELECT 1/0", nil),
	} {
		f.sqlMethod(func(ctx context.Context, tx *sql.Tx) error {
			defer f.wantRows(i)
			return end(ctx, tx)
		}).Want(strconv.Itoa(i), "internal")
		f.wantRows(i)
		f.sqlMethod(succeedSQL).Want(strconv.Itoa(i), "ok")
	}
	f.wantAllReleased()
}

func TestOpenSQLClosesRowsLeftOpen(t *testing.T) {
	f := openPool(t, testserver.Postgres(t)+"&pool_max_conns=1")
	leaveOpen := func(query string) testmethod.Method {
		return f.sqlMethod(func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.QueryContext(context.WithoutCancel(ctx), query) //nolint:rowserrcheck,sqlclosecheck // the fault
			return err
		})
	}
	leaveOpen("SELECT 1/(5 - i) FROM generate_series(1, 9) i").Want("k", "internal")
	f.wantRows(0)
	m := leaveOpen("INSERT INTO effects SELECT 'row' FROM generate_series(1, 9) RETURNING name")
	m.Want("k", "ok")
	m.Want("k", "ok again")
	f.wantRows(10)
}

func TestOpenSQLStatementsAndHandleJoinTheTransaction(t *testing.T) {
	f := openPool(t, testserver.Postgres(t)+"&pool_max_conns=2")
	const insert = "INSERT INTO effects VALUES ($1)"
	stmt, err := f.store.DB().PrepareContext(t.Context(), insert)
	if err != nil {
		t.Fatal(err)
	}
	defer stmt.Close()
	handle := sqlhandle.New(f.store.DB())
	for want, end := range map[string]error{"ok": nil, "taken": errTaken} {
		m := f.sqlMethod(func(ctx context.Context, tx *sql.Tx) error {
			_, viaStmt := tx.StmtContext(ctx, stmt).ExecContext(ctx, "row") //nolint:sqlclosecheck // it ends with tx
			_, viaHandle := handle.ExecContext(ctx, insert, "row")
			if err := errors.Join(viaStmt, viaHandle); err != nil {
				return err
			}
			return end
		})
		parallel(8, func(key string) { m.Want(want+key, want) })
	}
	f.wantRows(3 * 8)
}

func TestOpenSQLKeepsNoIdleConnectionFromThePool(t *testing.T) {
	f := openPool(t, testserver.Postgres(t))
	f.store.DB().SetMaxIdleConns(8)
	f.store.DB().SetMaxOpenConns(8)
	f.sqlMethod(succeedSQL).Want("k", "ok")
	f.wantAllReleased()
}
