package libraries

import (
	"context"
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/XSAM/otelsql"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/sqlhandle"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// A database can be reached through a bare pool, and through a handle.
type database struct {
	dialect      string
	pool, handle *sql.DB
	store        interface {
		idempotent.TxStore[*sql.Tx]
		Migrate(context.Context) error
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func onPostgres(pool *sql.DB) database {
	handle := sqlhandle.New(pool)
	return database{"postgres", pool, handle, pgstore.NewSQL(handle)}
}

var drivers = map[string]func(*testing.T) database{
	"pgx":     func(t *testing.T) database { return onPostgres(must(sql.Open("pgx", testserver.Postgres(t)))) },
	"pq":      func(t *testing.T) database { return onPostgres(must(sql.Open("postgres", testserver.Postgres(t)))) },
	"otelsql": func(t *testing.T) database { return onPostgres(must(otelsql.Open("pgx", testserver.Postgres(t)))) },
	"OpenSQL": func(t *testing.T) database {
		pool := must(pgxpool.New(context.Background(), testserver.Postgres(t)))
		t.Cleanup(pool.Close)
		store := pgstore.OpenSQL(pool)
		return database{"postgres", stdlib.OpenDBFromPool(pool), store.DB(), store}
	},
	"MySQL": func(t *testing.T) database {
		pool := must(sql.Open("mysql", testserver.MySQL(t)+"?parseTime=true&multiStatements=true"))
		handle := sqlhandle.New(pool)
		return database{"mysql", pool, handle, mysqlstore.New(handle)}
	},
	"SQLite": func(t *testing.T) database {
		path := filepath.Join(t.TempDir(), "db")
		store := must(sqlitestore.Open(path))
		t.Cleanup(func() { _ = store.Close() })
		return database{"sqlite", must(sql.Open("sqlite", path+"?_pragma=busy_timeout(10000)")), store.DB(), store}
	},
}

// onEach runs test on a new database of each named driver, which has the table orders.
func onEach(t *testing.T, names []string, test func(*testing.T, database)) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			db := drivers[name](t)
			t.Cleanup(func() { _, _ = db.handle.Close(), db.pool.Close() })
			if err := db.store.Migrate(t.Context()); err != nil {
				t.Fatal(err)
			}
			must(db.pool.ExecContext(t.Context(), "CREATE TABLE orders (id serial PRIMARY KEY, item text NOT NULL)"))
			test(t, db)
		})
	}
}
