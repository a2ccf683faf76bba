package mysqlstore_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/storage"
	"github.com/idemgen/idemgen/runtime/storetest"
)

var _ interface {
	admin.Store
	admin.Counter
	storage.ResumeStore
	storage.LimitedStore
	storage.BatchStore[*sql.Tx]
} = (*mysqlstore.Store)(nil)

func TestMain(m *testing.M) { testserver.Main(m) }

// A fixture is a store, and a table for the effects of its methods.
type fixture struct {
	*testing.T
	dsn   string
	db    *sql.DB
	store *mysqlstore.Store
}

// connect stands for one more process on a database.
func connect(t *testing.T, dsn string) *fixture {
	t.Helper()
	db, err := sql.Open("mysql", dsn)
	f := &fixture{t, dsn, db, mysqlstore.New(db)}
	f.must(err)
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { _ = db.Close() })
	return f
}

// open connects to an empty database, and makes the tables.
func open(t *testing.T, dsn string) *fixture {
	t.Helper()
	f := connect(t, dsn)
	f.must(f.store.Migrate(t.Context()))
	f.exec("CREATE TABLE effects (name VARCHAR(100))")
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) exec(statements ...string) {
	f.Helper()
	for _, statement := range statements {
		_, err := f.db.ExecContext(f.Context(), statement)
		f.must(err)
	}
}

func (f *fixture) text(query string) (value string) {
	f.Helper()
	f.must(f.db.QueryRowContext(f.Context(), query).Scan(&value))
	return value
}

func write(ctx context.Context, tx *sql.Tx, name string) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES (?)", name)
	return err
}

func (f *fixture) count(ctx context.Context, name string) (n int, err error) {
	err = f.db.QueryRowContext(ctx, "SELECT count(*) FROM effects WHERE name = ?", name).Scan(&n)
	return n, err
}

func (f *fixture) wantRows(want int) {
	f.Helper()
	if got, err := f.count(f.Context(), "row"); got != want || err != nil {
		f.Fatalf("%d rows are committed (%v), want %d", got, err, want)
	}
}

func (f *fixture) wantError(err error, text string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		f.Errorf("got %v, want an error with %q", err, text)
	}
}

type body = func(context.Context, *sql.Tx) error

func succeed(context.Context, *sql.Tx) error { return nil }

// method writes one row, calls then, and answers "done".
func (f *fixture) method(op testmethod.Op, then body) testmethod.Method {
	return testmethod.Transactional(f.T, f.store, op, func(ctx context.Context, tx *sql.Tx) (string, error) {
		if err := write(ctx, tx, "row"); err != nil {
			return "", err
		}
		return "done", then(ctx, tx)
	})
}

// leased writes one row through the pool, and answers "done".
func (f *fixture) leased() testmethod.Method {
	return testmethod.Leased(f.T, f.store, testmethod.Op{}, func(ctx context.Context) (string, error) {
		_, err := f.db.ExecContext(ctx, "INSERT INTO effects VALUES ('row')")
		return "done", err
	})
}

func TestStore(t *testing.T) {
	t.Parallel()
	for name, parameters := range map[string]string{
		"plain": "",
		"odd DSN": "?parseTime=true&loc=Asia%2FTokyo&time_zone=%27-09:30%27&charset=latin1&clientFoundRows=true&interpolateParams=true" +
			"&sql_mode=%27ANSI,NO_BACKSLASH_ESCAPES,ONLY_FULL_GROUP_BY%27&multiStatements=true&columnsWithAlias=true&sql_safe_updates=1" +
			"&rejectReadOnly=true&timeTruncate=1s",
		"no autocommit": "?autocommit=0",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dsn := testserver.MySQL(t)
			f := open(t, dsn+parameters)
			storetest.RunTx(t, storetest.Database[*sql.Tx]{
				Store: f.store, Write: write, Count: connect(t, dsn).count, WireOnly: parameters != "",
				Reopen: func(t *testing.T, relay func(string) string) idempotent.TxStore[*sql.Tx] {
					config, err := mysql.ParseDSN(f.dsn)
					f.must(err)
					return connect(t, strings.Replace(f.dsn, config.Addr, relay(config.Addr), 1)).store
				},
			})
		})
	}
}
