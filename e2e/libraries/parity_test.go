package libraries

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/lib/pq"

	"github.com/idemgen/idemgen/internal/testmethod"
)

// A target is a pool, a handle, a connection or a transaction.
type target interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

// A probe sends statements, and describes all that a caller can see of the answers.
type probe func(context.Context, target) string

func TestHandleAnswersAsThePoolDoes(t *testing.T) {
	onEach(t, slices.Collect(maps.Keys(drivers)), func(t *testing.T, db database) {
		for name, probe := range probes(db.dialect) {
			t.Run(name, func(t *testing.T) {
				same := func(where, got, want string) {
					if got != want {
						t.Errorf("%s:\n got %s\nwant %s", where, got, want)
					}
				}
				ctx := t.Context()
				alone := func(db *sql.DB) string {
					defer func() { must(db.ExecContext(ctx, "DELETE FROM orders")) }()
					return probe(ctx, db)
				}
				same("outside a call", alone(db.handle), alone(db.pool))
				want := inTx(ctx, db.pool, probe)
				same("in a transaction", inTx(ctx, db.handle, probe), want)
				same("in a call", inCall(t, db, func(ctx context.Context, _ *sql.Tx) string { return probe(ctx, db.handle) }), want)
				same("on a call's *sql.Tx", inCall(t, db, func(ctx context.Context, tx *sql.Tx) string { return probe(ctx, tx) }), want)
				same("in a transaction in a call", inCall(t, db, func(ctx context.Context, _ *sql.Tx) string { return inTx(ctx, db.handle, probe) }), want)
			})
		}
	})
}

func inTx(ctx context.Context, db *sql.DB, probe probe) string {
	tx := must(db.BeginTx(ctx, nil))
	defer func() { _ = tx.Rollback() }()
	return probe(ctx, tx)
}

// inCall rolls the call back.
func inCall(t *testing.T, db database, method func(context.Context, *sql.Tx) string) (seen string) {
	_, err := testmethod.Transactional(t, db.store, testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) (string, error) {
		seen = method(ctx, tx)
		return "", errors.New("roll back")
	}).Try(t.Context(), rand.Text())
	return cmp.Or(seen, "the method did not run: "+fmt.Sprint(err))
}

func placeholder(dialect string) string {
	if dialect == "postgres" {
		return "$1"
	}
	return "?"
}

func probes(dialect string) map[string]probe {
	mark := placeholder(dialect)
	echo, insert := "SELECT "+mark, "INSERT INTO orders (id, item) VALUES (7, "+mark+")"
	all := map[string]probe{
		"result":              exec(insert, "tea"),
		"columns of a table":  then(exec(insert, "tea"), query("SELECT id, item FROM orders")),
		"no rows":             query("SELECT id, item FROM orders"),
		"prepared":            then(prepared(echo, "a"), prepared(echo, "a", "too many"), prepared("SELEC 1")),
		"syntax error":        query("SELEC 1"),
		"duplicate":           then(exec(insert, "tea"), exec(insert, "tea")),
		"missing argument":    query(echo),
		"unsupported":         query(echo, make(chan int)),
		"valuer":              query(echo, sql.NullString{String: "a", Valid: true}),
		"nil pointer":         query(echo, (*string)(nil)),
		"largest uint64":      query(echo, uint64(math.MaxUint64)),
		"named argument":      query(strings.Replace(echo, "?", ":a", 1), sql.Named("a", "b")),
		"several result sets": query("SELECT 1 AS a; SELECT 'b' AS b, 2 AS c"),
		"cancelled before":    cancelled(0, exec(insert, "tea")),
		"cancelled in rows":   cancelBetweenRows,
	}
	maps.Copy(all, map[string]map[string]probe{
		"postgres": {
			"column types": query(`SELECT 1::int2, 2::int8, 1.5::float4, 1.25::numeric(5,2), 'a'::varchar(3), true, '\x01'::bytea, ''::bytea, NULL::text,
				'2020-01-02 03:04:05Z'::timestamptz, '{"a":1}'::jsonb, ARRAY[1,2], '1 day'::interval`),
			"slice":             query("SELECT $1::int[]", []int32{1, 2}),
			"pq.Array":          query("SELECT $1::text[]", pq.Array([]string{"a", "b"})),
			"pgx.NamedArgs":     query("SELECT @a::text", pgx.NamedArgs{"a": "b"}),
			"pgx.QueryExecMode": query("SELECT $1::text", pgx.QueryExecModeSimpleProtocol, "a"),
			"error after a row": query("SELECT 1/(2-n) FROM generate_series(1, 3) n"),
		},
		"mysql": {
			"column types": query(`SELECT 1, CAST(2 AS UNSIGNED), 1.25, 1.5e0, 'a', X'01', '', NULL, TIMESTAMP '2020-01-02 03:04:05', TIME '01:02:03'`),
			"bad second":   query("SELECT 1; SELEC 2"),
		},
		"sqlite": {
			"column types":      query(`SELECT 1, 1.5, 'a', X'01', X'', NULL`),
			"error after a row": query("SELECT abs(column1) FROM (VALUES (1), (-9223372036854775808))"),
		},
	}[dialect])
	return all
}

func then(probes ...probe) probe {
	return func(ctx context.Context, on target) (seen string) {
		for _, probe := range probes {
			seen += probe(ctx, on) + "; "
		}
		return seen
	}
}

func exec(statement string, args ...any) probe {
	return func(ctx context.Context, on target) string {
		result, err := on.ExecContext(ctx, statement, args...)
		if err != nil {
			return showError(err)
		}
		id, idErr := result.LastInsertId()
		n, err := result.RowsAffected()
		return fmt.Sprint(id, idErr, n, err)
	}
}

func query(statement string, args ...any) probe {
	return func(ctx context.Context, on target) string {
		return showRows(on.QueryContext(ctx, statement, args...))
	}
}

func prepared(statement string, args ...any) probe {
	return func(ctx context.Context, on target) string {
		stmt, err := on.PrepareContext(ctx, statement)
		if err != nil {
			return "prepare: " + showError(err)
		}
		defer stmt.Close()
		return showRows(stmt.QueryContext(ctx, args...))
	}
}

func cancelled(after time.Duration, probe probe) probe {
	return func(ctx context.Context, on target) string {
		ctx, cancel := context.WithTimeout(ctx, after)
		defer cancel()
		return probe(ctx, on)
	}
}

func cancelBetweenRows(ctx context.Context, on target) string {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows := must(on.QueryContext(ctx, "SELECT 1 UNION SELECT 2"))
	defer rows.Close()
	rows.Next()
	cancel()
	for rows.Err() == nil { // database/sql notices in another goroutine
		time.Sleep(time.Millisecond)
	}
	return fmt.Sprint(rows.Next(), showError(rows.Err()))
}

// A badArgument makes each try of its statement end in ErrBadConn, and counts them.
type badArgument struct{ tries *int }

func (a badArgument) Value() (driver.Value, error) {
	*a.tries++
	return nil, driver.ErrBadConn
}

func TestStatementIsTriedNoMoreOftenAfterABadConnection(t *testing.T) {
	onEach(t, slices.Collect(maps.Keys(drivers)), func(t *testing.T, db database) {
		for name, send := range map[string]func(string, ...any) probe{"exec": exec, "query": query, "prepared": prepared} {
			var tries int
			bad := func(ctx context.Context, on target) string {
				tries = 0
				seen := send("INSERT INTO orders (item) VALUES ("+placeholder(db.dialect)+")", badArgument{&tries})(ctx, on)
				return fmt.Sprint(tries, " tries, bad connection: ", strings.Contains(seen, driver.ErrBadConn.Error()))
			}
			if got, want := bad(t.Context(), db.handle), bad(t.Context(), db.pool); got != want {
				t.Errorf("%s: got %s, want %s", name, got, want)
			}
			if got, want := inTx(t.Context(), db.handle, bad), inTx(t.Context(), db.pool, bad); got != want {
				t.Errorf("%s in a transaction: got %s, want %s", name, got, want)
			}
			most := tries
			tries = 0
			if seen := inCall(t, db, func(ctx context.Context, _ *sql.Tx) string { return bad(ctx, db.handle) }); tries == 0 || tries > most {
				t.Errorf("%s in a call: got %s, want at most %d tries", name, seen, most)
			}
		}
	})
}

func showRows(rows *sql.Rows, err error) string {
	if err != nil {
		return showError(err)
	}
	defer rows.Close()
	var seen strings.Builder
	for more := true; more; more = rows.NextResultSet() {
		columns := must(rows.ColumnTypes())
		row := make([]any, len(columns))
		for i, c := range columns {
			row[i] = new(any)
			fmt.Fprintln(&seen, c.Name(), c.DatabaseTypeName(), c.ScanType(), fmt.Sprint(c.Length()), fmt.Sprint(c.Nullable()), fmt.Sprint(c.DecimalSize()))
		}
		for rows.Next() {
			seen.WriteString(showError(rows.Scan(row...)))
			for _, v := range row {
				fmt.Fprintf(&seen, " %#v", *v.(*any))
			}
		}
	}
	return seen.String() + " " + showError(rows.Err())
}

var address = regexp.MustCompile(`0x[0-9a-f]{6,}`)

// showError has the outermost type, since some code asserts that, and not errors.As.
func showError(err error) string {
	return address.ReplaceAllString(fmt.Sprintf("%T(%v)", err, err), "")
}

func TestRunningStatementCanBeCancelled(t *testing.T) {
	onEach(t, slices.Collect(maps.Keys(drivers)), func(t *testing.T, db database) {
		// Which error a driver gives depends on who notices first. Each of these would outlast the test.
		slow := cancelled(50*time.Millisecond, exec(map[string]string{
			"postgres": "SELECT pg_sleep(3600)",
			"mysql":    "SELECT sleep(3600)",
			"sqlite":   "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i < 1e11) SELECT count(*) FROM n",
		}[db.dialect]))
		for where, seen := range map[string]string{
			"pool":   slow(t.Context(), db.pool),
			"handle": slow(t.Context(), db.handle),
			"call":   inCall(t, db, func(ctx context.Context, _ *sql.Tx) string { return slow(ctx, db.handle) }),
		} {
			if !regexp.MustCompile("deadline exceeded|canceling statement|interrupted").MatchString(seen) {
				t.Errorf("%s: got %s", where, seen)
			}
		}
	})
}

func TestConnKeepsItsSession(t *testing.T) {
	onEach(t, slices.Collect(maps.Keys(drivers)), func(t *testing.T, db database) {
		pinned := func(ctx context.Context, db *sql.DB, table string) string {
			conn := must(db.Conn(ctx))
			defer conn.Close()
			read := "SELECT n FROM " + table
			must(conn.ExecContext(ctx, "CREATE TEMPORARY TABLE "+table+" (n int)"))
			must(conn.ExecContext(ctx, "INSERT INTO "+table+" VALUES (1)"))
			// This would take the session, if conn had given it back.
			other := must(db.Conn(t.Context()))
			defer other.Close()
			must(other.ExecContext(t.Context(), "SELECT 1"))
			tx := must(conn.BeginTx(ctx, nil))
			seen := query(read)(ctx, tx) + showError(tx.Commit())
			return seen + then(query(read), prepared(read))(ctx, conn)
		}
		want := pinned(t.Context(), db.pool, "a")
		if got := pinned(t.Context(), db.handle, "b"); got != want {
			t.Errorf("outside a call:\n got %s\nwant %s", got, want)
		}
		if got := inCall(t, db, func(ctx context.Context, _ *sql.Tx) string { return pinned(ctx, db.handle, "c") }); got != want {
			t.Errorf("in a call:\n got %s\nwant %s", got, want)
		}
	})
}

func TestCopyInOfLibPq(t *testing.T) {
	onEach(t, []string{"pq"}, func(t *testing.T, db database) {
		copyIn := func(ctx context.Context, on target) string {
			stmt := must(on.PrepareContext(ctx, "COPY orders (item) FROM STDIN")) // as pq.CopyIn writes it
			defer stmt.Close()
			must(stmt.ExecContext(ctx, "tea"))
			must(stmt.ExecContext(ctx, "rice"))
			return fmt.Sprint(must(stmt.ExecContext(ctx)).RowsAffected()) + showError(stmt.Close()) + query("SELECT item FROM orders")(ctx, on)
		}
		want := inTx(t.Context(), db.pool, copyIn)
		for where, got := range map[string]string{
			"outside a call":             inTx(t.Context(), db.handle, copyIn),
			"on a call's *sql.Tx":        inCall(t, db, func(ctx context.Context, tx *sql.Tx) string { return copyIn(ctx, tx) }),
			"in a transaction in a call": inCall(t, db, func(ctx context.Context, _ *sql.Tx) string { return inTx(ctx, db.handle, copyIn) }),
		} {
			if got != want || !strings.Contains(got, "rice") {
				t.Errorf("%s:\n got %s\nwant %s", where, got, want)
			}
		}
	})
}
