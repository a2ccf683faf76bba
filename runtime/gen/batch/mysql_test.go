package batch_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
)

type mysqlDatabase struct {
	t   *testing.T
	dsn string
	db  *sql.DB
}

func connectMySQL(t *testing.T, dsn string) *sql.DB {
	db, err := sql.Open("mysql", dsn)
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func openMySQL(t *testing.T) mysqlDatabase {
	t.Parallel()
	dsn := testserver.MySQL(t)
	db := connectMySQL(t, dsn)
	must(t, mysqlstore.New(db).Migrate(t.Context()))
	for _, statement := range []string{"CREATE TABLE effects (id text)", "CREATE TABLE nodes (id int PRIMARY KEY, n int)", "INSERT INTO nodes VALUES (1, 0), (2, 0)"} {
		_, err := db.Exec(statement)
		must(t, err)
	}
	return mysqlDatabase{t, dsn, db}
}

func applyMySQL(ctx context.Context, tx *sql.Tx, e event) error {
	if _, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES (?)", e.ID); err != nil {
		return err
	}
	err := runSQL(ctx, tx, e.SQL)
	if errors.Is(err, &mysql.MySQLError{Number: 1062}) { // a duplicate
		return errRefused
	}
	return err
}

func (d mysqlDatabase) wantEffects(want string) {
	d.t.Helper()
	var got string
	if must(d.t, d.db.QueryRow("SELECT coalesce(group_concat(id ORDER BY id SEPARATOR ' '), '') FROM effects").Scan(&got)); got != want {
		d.t.Errorf("the effects are %q, want %q", got, want)
	}
}

func TestMySQLFailureUndoesOnlyItsOwnItem(t *testing.T) {
	d := openMySQL(t)
	m, requests := wrap(t, mysqlstore.New(d.db), applyMySQL), events("a", "b INSERT INTO nodes VALUES (1, 0)", "c", "d nonsense", "e")
	want(t, m.CallAll(t.Context(), requests), "a refused c internal e")
	want(t, m.CallAll(t.Context(), requests), "a+ refused+ c+ internal e+")
	d.wantEffects("a c e")
}

func TestMySQLLostCommitReplyRepeatsNothing(t *testing.T) {
	d := openMySQL(t)
	proxy, dsn := testserver.ProxyDSN(t, d.dsn)
	var ran, cut atomic.Bool
	proxy.Filter(func(sent []byte) testserver.Fault {
		if bytes.Contains(sent, []byte("DO 'last'")) {
			ran.Store(true)
		} else if ran.Load() && bytes.HasSuffix(sent, []byte("COMMIT")) && !cut.Swap(true) {
			return testserver.CutAfter
		}
		return testserver.Pass
	})
	m := wrap(t, mysqlstore.New(connectMySQL(t, dsn)), applyMySQL)
	m.wantRepliesThenReplays(t, events("a", "b", "c DO 'last'"))
	if d.wantEffects("a b c"); !cut.Load() {
		t.Error("no reply was lost")
	}
}

func TestMySQLMethodThatEndsTheTransactionRepeatsNoNeighbour(t *testing.T) {
	// The last two commit without saying so.
	for _, end := range []string{"Commit()", "Rollback()", "COMMIT", "ROLLBACK", "BEGIN", "CREATE TABLE IF NOT EXISTS more (id int)"} {
		t.Run(end, func(t *testing.T) {
			d := openMySQL(t)
			m, requests := wrap(t, mysqlstore.New(d.db), applyMySQL), events("a", "b "+end, "c", "d", "e")
			m.CallAll(t.Context(), requests)
			for i, r := range m.CallAll(t.Context(), requests) {
				var n int
				must(t, d.db.QueryRow("SELECT count(*) FROM effects WHERE id = ?", requests[i].ID).Scan(&n))
				if n > 1 || r.Err == nil && n != 1 || r.Err != nil && i != 1 && !errors.Is(r.Err, idempotent.ErrOutcomeUnknown) {
					t.Errorf("%s has %d effects, and got %+v", requests[i].ID, n, r)
				}
			}
		})
	}
}

func TestMySQLBatchesThatDeadlockBothFinish(t *testing.T) {
	d := openMySQL(t)
	var locked, batches sync.WaitGroup
	var starts atomic.Int64
	locked.Add(1)
	m := wrap(t, mysqlstore.New(d.db), func(ctx context.Context, tx *sql.Tx, e event) error {
		// Each batch's second item takes the lock that the other's first has.
		if starts.Add(1); e.ID == "b" || e.ID == "d" {
			locked.Wait()
		}
		return applyMySQL(ctx, tx, e)
	})
	const lock = " UPDATE nodes SET n = n + 1 WHERE id = "
	batches.Go(func() { want(t, m.CallAll(t.Context(), events("a"+lock+"1", "b"+lock+"2")), "a b") })
	batches.Go(func() { want(t, m.CallAll(t.Context(), events("c"+lock+"2", "d"+lock+"1")), "c d") })
	testserver.Eventually(t, "both to hold a lock", func() bool { return starts.Load() >= 4 })
	locked.Done()
	batches.Wait()
	d.wantEffects("a b c d")
}
