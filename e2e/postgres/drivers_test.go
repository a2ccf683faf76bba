// Package postgres_test runs pgstore against faults of the database, on each driver.
package postgres_test

import (
	"context"
	"database/sql"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const (
	poolSize  = 4
	insertRow = "INSERT INTO effects VALUES ('row')"
)

var errRefusal = &idempotent.Problem{Status: 409, Code: "refused"}

// A body is a method's work, which sends its statements through exec.
type body = func(ctx context.Context, exec func(sql string) error) error

// A service is a store on one driver.
type service struct {
	t       *testing.T
	store   idempotent.Store
	method  func(testmethod.Op, body, ...idempotent.Option) testmethod.Method
	txStep  func(context.Context, body) error
	prepare func(sql string) idempotent.Option // runs sql in WithTxContext
	viaPool func(context.Context, string) error
	inUse   func() int
}

type opener = func(t *testing.T, url string) service

func eachDriver(t *testing.T, test func(*testing.T, opener)) {
	for name, open := range map[string]opener{"pgx": openPgx, "OpenSQL": openPoolSQL, "stdlib": openSQL("pgx"), "pq": openSQL("postgres"), "opaque": openSQL("opaque")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open)
		})
	}
}

func openPool(t *testing.T, url string) *pgxpool.Pool {
	pool, err := pgxpool.New(context.Background(), fmt.Sprintf("%s&pool_max_conns=%d", url, poolSize))
	check(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func openPgx(t *testing.T, url string) service {
	pool := openPool(t, url)
	s := newService(t, pgstore.New(pool), func(ctx context.Context, tx pgx.Tx, sql string) error {
		_, err := tx.Exec(ctx, sql)
		return err
	})
	s.inUse = func() int { return int(pool.Stat().AcquiredConns()) }
	s.viaPool = func(ctx context.Context, sql string) error {
		_, err := pool.Exec(ctx, sql)
		return err
	}
	return s
}

func openDB(t *testing.T, driver, url string) *sql.DB {
	db, err := sql.Open(driver, url)
	check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	return db
}

func openSQL(driver string) opener {
	return func(t *testing.T, url string) service {
		db := openDB(t, driver, url)
		return sqlService(t, pgstore.NewSQL(db), db)
	}
}

func openPoolSQL(t *testing.T, url string) service {
	pool := openPool(t, url)
	store := pgstore.OpenSQL(pool)
	t.Cleanup(func() { _ = store.DB().Close() })
	s := sqlService(t, store, store.DB())
	s.inUse = func() int { return int(pool.Stat().AcquiredConns()) }
	return s
}

func sqlService(t *testing.T, store idempotent.TxStore[*sql.Tx], db *sql.DB) service {
	s := newService(t, store, func(ctx context.Context, tx *sql.Tx, sql string) error {
		_, err := tx.ExecContext(ctx, sql)
		return err
	})
	s.inUse = func() int { return db.Stats().InUse }
	s.viaPool = func(ctx context.Context, sql string) error {
		_, err := db.ExecContext(ctx, sql)
		return err
	}
	return s
}

func newService[TX any](t *testing.T, store idempotent.TxStore[TX], exec func(context.Context, TX, string) error) service {
	adapt := func(fn body) func(context.Context, TX) (string, error) {
		return func(ctx context.Context, tx TX) (string, error) {
			return "ok", fn(ctx, func(sql string) error { return exec(ctx, tx, sql) })
		}
	}
	return service{
		t: t, store: store,
		method: func(op testmethod.Op, fn body, opts ...idempotent.Option) testmethod.Method {
			return testmethod.Transactional(t, store, op, adapt(fn), opts...)
		},
		txStep: func(ctx context.Context, fn body) error {
			_, err := idempotent.TxStep(ctx, "step", adapt(fn))
			return err
		},
		prepare: func(sql string) idempotent.Option {
			return idempotent.WithTxContext(func(ctx context.Context, tx TX) (context.Context, error) { return ctx, exec(ctx, tx, sql) })
		},
	}
}

func (s service) plain(fn body, opts ...idempotent.Option) testmethod.Method {
	return s.method(testmethod.Op{}, fn, opts...)
}

func (s service) leased(fn func(context.Context) error, opts ...idempotent.Option) testmethod.Method {
	return testmethod.Leased(s.t, s.store, testmethod.Op{}, func(ctx context.Context) (string, error) { return "ok", fn(ctx) }, opts...)
}

func run(sql string) body {
	return func(_ context.Context, exec func(string) error) error { return exec(sql) }
}

// An operator has a connection of its own to a database with the store's table,
// and one for effects.
type operator struct {
	t    *testing.T
	url  string
	conn *pgx.Conn
}

func prepare(t *testing.T, url string) operator {
	conn, err := pgx.Connect(t.Context(), url)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	o := operator{t, url, conn}
	o.exec(pgstore.MigrationSQL() + "CREATE TABLE effects (name text)")
	return o
}

func (o operator) exec(sql string) {
	o.t.Helper()
	_, err := o.conn.Exec(o.t.Context(), sql)
	check(o.t, err)
}

func (o operator) count(from string) (n int) {
	o.t.Helper()
	check(o.t, o.conn.QueryRow(o.t.Context(), "SELECT count(*) FROM "+from).Scan(&n))
	return n
}

func (o operator) want(n int, from string) {
	o.t.Helper()
	if got := o.count(from); got != n {
		o.t.Fatalf("%d in %s, want %d", got, from, n)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
