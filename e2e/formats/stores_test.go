package formats_test

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/queries"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

// An opener loads a dump into an empty server and opens today's store on it,
// migrations included. It also returns the function that makes a dump.
type opener func(t *testing.T, dump string) (idempotent.Store, func() string)

func openPostgres(t *testing.T, dump string) (idempotent.Store, func() string) {
	pool := must(pgxpool.New(t.Context(), testserver.Postgres(t)))
	t.Cleanup(pool.Close)
	must(pool.Exec(t.Context(), dump))
	store := pgstore.New(pool)
	check(t, store.Migrate(t.Context()))
	return store, func() (rows string) {
		check(t, pool.QueryRow(t.Context(), `SELECT string_agg(format(E'INSERT INTO idempotency_records SELECT (%L::idempotency_records).*;\n', r), '' ORDER BY key)
			FROM idempotency_records r`).Scan(&rows))
		return pgstore.MigrationSQL() + rows
	}
}

func openMySQL(t *testing.T, dump string) (idempotent.Store, func() string) {
	dsn := testserver.MySQL(t)
	script := must(sql.Open("mysql", dsn+"?multiStatements=true"))
	must(script.Exec(dump + "DO 1"))
	check(t, script.Close())
	db := must(sql.Open("mysql", dsn))
	t.Cleanup(func() { _ = db.Close() })
	store := mysqlstore.New(db)
	check(t, store.Migrate(t.Context()))
	return store, func() (text string) {
		check(t, queries.MySQL.Apply(0, func(sql string) error { text += sql; return nil }))
		rows := must(db.Query("SELECT * FROM idempotency_records ORDER BY scope, `key`"))
		defer rows.Close()
		for rows.Next() {
			text += "INSERT INTO idempotency_records VALUES (" + mysqlLiterals(t, rows) + ");\n"
		}
		return must(text, rows.Err())
	}
}

func mysqlLiterals(t *testing.T, rows *sql.Rows) string {
	values := make([]any, len(must(rows.Columns())))
	pointers, literals := make([]any, len(values)), make([]string, len(values))
	for i := range values {
		pointers[i] = &values[i]
	}
	check(t, rows.Scan(pointers...))
	for i, value := range values {
		switch value := value.(type) {
		case nil:
			literals[i] = "NULL"
		case []byte:
			literals[i] = fmt.Sprintf("X'%X'", value)
		default:
			literals[i] = fmt.Sprint(value)
		}
	}
	return strings.Join(literals, ",")
}

func openSQLite(t *testing.T, dump string) (idempotent.Store, func() string) {
	path := filepath.Join(t.TempDir(), "old.db")
	old := must(sql.Open("sqlite", path))
	must(old.Exec(dump + "SELECT 1"))
	check(t, old.Close())
	store := must(sqlitestore.Open(path))
	t.Cleanup(func() { _ = store.Close() })
	return store, func() (text string) {
		check(t, queries.SQLite.Apply(0, func(sql string) error { text += sql; return nil }))
		var columns, rows string
		check(t, store.DB().QueryRow(`SELECT group_concat('quote("' || name || '")', ' || '','' || ') FROM pragma_table_info('idempotency_records')`).Scan(&columns))
		check(t, store.DB().QueryRow(`SELECT group_concat('INSERT INTO idempotency_records VALUES (' || `+columns+` || ');' || char(10), '') FROM idempotency_records`).Scan(&rows))
		return text + rows
	}
}

func openRedis(t *testing.T, dump string) (idempotent.Store, func() string) {
	client := redis.NewClient(&redis.Options{Addr: testserver.StartRedis(t).Addr})
	t.Cleanup(func() { _ = client.Close() })
	// A line is a key and its string, or a sorted set with one member and its score.
	for line := range strings.Lines(dump) {
		var key, value string
		var score float64
		if n, _ := fmt.Sscanf(line, "%q %q %f", &key, &value, &score); n == 3 {
			check(t, client.ZAdd(t.Context(), key, redis.Z{Score: score, Member: value}).Err())
		} else {
			check(t, client.Set(t.Context(), key, value, 0).Err())
		}
	}
	return must(redisstore.New(t.Context(), client)), func() string {
		var text []byte
		for _, key := range slices.Sorted(slices.Values(must(client.Keys(t.Context(), "*").Result()))) {
			if must(client.Type(t.Context(), key).Result()) == "string" {
				text = fmt.Appendf(text, "%+q %+q\n", key, must(client.Get(t.Context(), key).Result()))
				continue
			}
			for _, z := range must(client.ZRangeWithScores(t.Context(), key, 0, -1).Result()) {
				text = fmt.Appendf(text, "%+q %+q %.0f\n", key, z.Member, z.Score)
			}
		}
		return string(text)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
