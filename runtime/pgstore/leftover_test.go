package pgstore_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

// A carelessConn has no ResetSession, so it stays in the pool with an open transaction, as lib/pq's does.
type carelessConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
}

type showsDriver struct{ carelessConn }

func (c showsDriver) Raw() driver.Conn { return c.carelessConn }

type carelessConnector struct {
	driver.Connector
	showsDriver bool
}

func (c carelessConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	inner, _ := conn.(carelessConn)
	if c.showsDriver {
		return showsDriver{inner}, err
	}
	return struct{ carelessConn }{inner}, err
}

func TestTransactionThatTheServiceLeftOpenIsNeitherJoinedNorCommitted(t *testing.T) {
	t.Parallel()
	url := testserver.Postgres(t)
	f := open(t, url)
	config, err := pgx.ParseConfig(url)
	if err != nil {
		t.Fatal(err)
	}
	for _, shows := range []bool{false, true} {
		db := sql.OpenDB(carelessConnector{stdlib.GetConnector(*config), shows})
		t.Cleanup(func() { _ = db.Close() })
		db.SetMaxOpenConns(1)
		store := pgstore.NewSQL(db)
		for kind, m := range map[string]testmethod.Method{
			"transactional": testmethod.Transactional(t, store, testmethod.Op{}, func(context.Context, *sql.Tx) (string, error) { return "ok", nil }),
			"leased":        testmethod.Leased(t, store, testmethod.Op{}, func(context.Context) (string, error) { return "ok", nil }),
		} {
			key := fmt.Sprint(kind, shows)
			m.Want("first "+key, "ok")
			if _, err := db.ExecContext(t.Context(), "BEGIN; INSERT INTO effects VALUES ('row')"); err != nil {
				t.Fatal(err)
			}
			testserver.Eventually(t, "an answer", func() bool { got, _ := m.Try(t.Context(), key); return got == "ok" })
			f.plain(succeed).Want(key, "ok again")
			f.wantRows(0)
		}
	}
}

// Above read committed, the session holds the key's lock, and a pooler gives sessions to others.
func TestNoEndingLeavesALockOnAPoolersServer(t *testing.T) {
	t.Parallel()
	url := testserver.Postgres(t)
	direct := open(t, url)
	direct.exec("CREATE TABLE late (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	f := connect(t, testserver.PgBouncer(t, url)+"&default_query_exec_mode=exec")
	for _, level := range []sql.IsolationLevel{sql.LevelRepeatableRead, sql.LevelSerializable} {
		for name, end := range map[string]body{
			"success":        succeed,
			"error":          func(context.Context, pgx.Tx) error { return errors.New("failed") },
			"final error":    func(context.Context, pgx.Tx) error { return errTaken },
			"aborted":        func(ctx context.Context, tx pgx.Tx) error { _ = run("SELECT 1/0")(ctx, tx); return nil },
			"refused commit": run("INSERT INTO late VALUES (1), (1)"),
			"timeout":        run("SELECT pg_sleep(5)"),
		} {
			m := f.method(testmethod.Op{Isolation: level, Timeout: 300 * time.Millisecond}, end)
			for range 2 {
				_, _ = m.Try(t.Context(), level.String()+name)
			}
			testserver.Eventually(t, "the lock to go after "+name, func() bool {
				var held bool
				err := direct.pool.QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM pg_locks l, pg_database d
					WHERE locktype = 'advisory' AND l.database = d.oid AND datname = current_database())`).Scan(&held)
				return err == nil && !held
			})
		}
	}
}
