package mysqlstore_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/sqlhandle"
)

// A wrapper hides the driver's connections, as a tracing library does.
type wrapper struct{ driver.Connector }

type (
	wrappedConn struct{ *hookedConn }
	hookedConn  struct{ driver.Conn }
)

func (w wrapper) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := w.Connector.Connect(ctx)
	return &wrappedConn{&hookedConn{conn}}, err
}

func (c *wrappedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.Conn.(driver.ExecerContext).ExecContext(ctx, query, args)
}

func (f *fixture) wrapped() *fixture {
	connector, err := mysql.MySQLDriver{}.OpenConnector(f.dsn)
	f.must(err)
	db := sql.OpenDB(wrapper{connector})
	f.Cleanup(func() { _ = db.Close() })
	return &fixture{f.T, f.dsn, db, mysqlstore.New(db)}
}

func TestClaimIsNotLeftInATransactionOfTheServices(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	f.exec("CREATE PROCEDURE fails() BEGIN START TRANSACTION; SIGNAL SQLSTATE '45000'; COMMIT; END")
	for i, p := range []*fixture{connect(t, f.dsn), f.wrapped()} {
		p.db.SetMaxOpenConns(1)
		m, key := testmethod.Leased(t, p.store, testmethod.Op{}, func(context.Context) (string, error) { f.exec(addRow); return "done", nil }), fmt.Sprint(i)
		_, err := p.db.ExecContext(t.Context(), "CALL fails()")
		f.wantError(err, "1644")
		_, _ = m.Try(t.Context(), key)
		f.must(p.db.Close())
		testserver.Eventually(t, "an answer", func() bool {
			got, _ := f.leased().Try(t.Context(), key)
			return got == "done" || got == "done again"
		})
		f.wantRows(i + 1)
	}
}

func TestRecordsStayInTheirDatabaseAfterUse(t *testing.T) {
	t.Parallel()
	f, tenant := open(t, testserver.MySQL(t)), open(t, testserver.MySQL(t))
	f.db.SetMaxOpenConns(1)
	leased, tx := f.leased(), f.method(testmethod.Op{}, run(nil, "USE "+tenant.text("SELECT DATABASE()")))
	leased.Want("a", "done")
	tx.Want("b", "done")
	leased.Want("a", "done again")
	tx.Want("b", "done again")
	tenant.wantRows(0)
	connect(t, f.dsn).wantRows(2)
}

func TestMethodThatSetsTheClockExpiresNoRecord(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	f.db.SetMaxOpenConns(1)
	f.method(testmethod.Op{}, run(nil, "SET timestamp = 1000000000")).Want("past", "done")
	f.method(testmethod.Op{}, run(nil, "SET timestamp = UNIX_TIMESTAMP(SYSDATE()) + 86400 * 400")).Want("future", "done")
	f.wantSwept(0)
	connect(t, f.dsn).method(testmethod.Op{}, succeed).Want("past", "done again")
	f.wantRows(2)
}

func TestClaimLeavesTheMethodItsSnapshotAndInsertIDs(t *testing.T) {
	t.Parallel()
	f := openAccounts(t, "")
	f.exec("CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY)")
	for i := 1; i <= 3; i++ { // the later ones are prepared, and claim an expired key
		f.method(testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) error {
			f.exec("UPDATE accounts SET n = n + 1")
			result, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES ()")
			f.must(err)
			id, err := result.LastInsertId()
			var last, n int
			f.must(errors.Join(err, tx.QueryRowContext(ctx, "SELECT LAST_INSERT_ID(), n FROM accounts WHERE id = 1").Scan(&last, &n)))
			if int(id) != i || last != i || n != i {
				t.Errorf("call %d: the IDs are %d and %d, and the account has %d", i, id, last, n)
			}
			return nil
		}).Want(fmt.Sprint(i/2), "done")
		f.expire()
	}
}

func TestDroppedStoreClosesItsStatements(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	f.db.SetMaxOpenConns(1)
	t.Run("store", func(t *testing.T) {
		m := (&fixture{t, f.dsn, f.db, mysqlstore.New(f.db)}).method(testmethod.Op{}, succeed)
		m.Want("a", "done")
		m.Want("b", "done")
	})
	count := func(name string) (n int) {
		f.must(f.db.QueryRowContext(t.Context(), "SHOW SESSION STATUS LIKE '"+name+"'").Scan(&name, &n))
		return n
	}
	testserver.Eventually(t, "every statement to be closed", func() bool {
		runtime.GC()
		return count("Com_stmt_prepare") == count("Com_stmt_close")
	})
}

func TestSQLHandleKeepsItsOptionsOrFails(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	handle, rows := sqlhandle.New(f.db), 0
	for _, c := range []struct {
		call, want sql.IsolationLevel
		refusal    string
	}{
		{sql.LevelDefault, sql.LevelRepeatableRead, ""},
		{sql.LevelReadCommitted, sql.LevelReadCommitted, ""},
		{sql.LevelSerializable, sql.LevelRepeatableRead, ""},
		{sql.LevelDefault, sql.LevelSerializable, "asks for serializable, but the call's transaction is repeatable read"},
		{sql.LevelDefault, sql.LevelReadCommitted, "asks for read committed, but the call's transaction is repeatable read"},
		{sql.LevelReadCommitted, sql.LevelRepeatableRead, "asks for repeatable read, but the call's transaction is read committed"},
	} {
		f.method(testmethod.Op{Isolation: c.call}, func(ctx context.Context, _ *sql.Tx) error {
			tx, err := handle.BeginTx(ctx, &sql.TxOptions{Isolation: c.want})
			if rows++; c.refusal != "" {
				f.wantError(err, c.refusal)
				return nil
			}
			f.must(err)
			rows++
			_, err = tx.ExecContext(ctx, addRow)
			return errors.Join(err, tx.Commit())
		}).Want(fmt.Sprint(c.call, c.want), "done")
	}
	f.method(testmethod.Op{}, func(ctx context.Context, _ *sql.Tx) error {
		tx, err := handle.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
		f.must(err)
		_, err = tx.ExecContext(ctx, addRow)
		f.wantError(err, "read-only")
		f.must(errors.Join(tx.QueryRowContext(ctx, "SELECT count(*) FROM effects").Scan(new(int)), tx.Rollback()))
		_, err = handle.ExecContext(ctx, addRow)
		return err
	}).Want("read-only", "done")
	f.wantRows(rows + 2)
}

// From MariaDB 11.6.2 on, it is the default that a transaction cannot update a row which
// has changed since its first read.
func TestStepOutlastsARenewalUnderSnapshotIsolation(t *testing.T) {
	t.Parallel()
	dsn := testserver.MySQL(t)
	if isMariaDB(t) {
		dsn += "?innodb_snapshot_isolation=1"
	}
	f := open(t, dsn)
	const expiry = "SELECT expires_at FROM idempotency_records WHERE `key` = 'k'"
	testmethod.Leased(t, f.store, testmethod.Op{}, func(ctx context.Context) (string, error) {
		return idempotent.TxStep(ctx, "write", func(ctx context.Context, tx *sql.Tx) (string, error) {
			var before string
			err := tx.QueryRowContext(ctx, expiry).Scan(&before)
			testserver.Eventually(t, "a renewal", func() bool { return f.text(expiry) != before })
			return "done", errors.Join(err, write(ctx, tx, "row"))
		})
	}, idempotent.WithLease(3*time.Second)).Want("k", "done")
	f.wantRows(1)
}
