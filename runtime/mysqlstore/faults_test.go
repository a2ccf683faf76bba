package mysqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
)

// lockAccount holds the row of account 1 until the test ends, or release is called.
func (f *fixture) lockAccount() (release func()) {
	rival, err := f.db.BeginTx(f.Context(), nil)
	f.must(err)
	_, err = rival.ExecContext(f.Context(), "UPDATE accounts SET n = n + 10 WHERE id = 1")
	f.must(err)
	return func() { _ = rival.Rollback() }
}

const credit = "UPDATE accounts SET n = n + 1 WHERE id = 1"

// waiting returns the sessions that are running statement.
func (f *fixture) waiting(statement string) string {
	return f.text("SELECT coalesce(group_concat(id), '') FROM information_schema.processlist WHERE db = DATABASE() AND info = '" + statement + "'")
}

func TestKilledStatementCommitsOnlyIfASavepointUndidIt(t *testing.T) {
	t.Parallel()
	f := openAccounts(t, "")
	f.lockAccount()
	for want, method := range map[string]body{
		"unavailable": run(nil, credit),
		"done":        run(nil, "SAVEPOINT s", credit, "ROLLBACK TO s"),
	} {
		var call sync.WaitGroup
		call.Go(func() { f.method(testmethod.Op{}, method).Want(want, want) })
		testserver.Eventually(t, "the statement to wait", func() bool { return f.waiting(credit) != "" })
		f.exec("KILL QUERY " + f.waiting(credit))
		call.Wait()
	}
	f.wantRows(1)
	f.method(testmethod.Op{}, succeed).Want("unavailable", "done")
}

func TestWaitingTransactionsLeaveTheServerRoom(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.StartMySQL(t, "max-connections=60").MySQLDatabase(t))
	f.exec("CREATE TABLE accounts (id INT PRIMARY KEY, n INT)", "INSERT INTO accounts VALUES (1, 0)")
	f.db.SetMaxOpenConns(0)
	release := f.lockAccount()
	var started atomic.Int64
	m := f.method(testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) error {
		started.Add(1)
		_, err := tx.ExecContext(ctx, credit)
		return err
	})
	var calls sync.WaitGroup
	calls.Go(func() { together(100, func(i int) { m.Want(fmt.Sprint(i), "done") }) })
	testserver.Eventually(t, "the calls to wait", func() bool { return started.Load() >= 30 })
	_, err := f.db.ExecContext(t.Context(), addRow)
	if release(); err != nil {
		t.Errorf("the service could not connect: %v", err)
	}
	together(10, func(i int) { f.leased().Want(fmt.Sprint("leased", i), "done") })
	calls.Wait()
	f.wantRows(111)
}

func TestUncommittedRecordIsNeverRead(t *testing.T) {
	t.Parallel()
	level := "transaction_isolation"
	if isMariaDB(t) {
		level = "tx_isolation"
	}
	dsn := testserver.MySQL(t) + "?" + level + "=%27READ-UNCOMMITTED%27"
	proxy, through := testserver.ProxyDSN(t, dsn)
	f, duplicate := open(t, through), connect(t, dsn)
	proxy.Filter(func(sent []byte) testserver.Fault {
		if string(sent[5:]) != "COMMIT" {
			return testserver.Pass
		}
		id := idempotent.ID{Scope: "*", Key: "k"}
		if view, err := duplicate.store.Get(t.Context(), id); err != nil || view.Record != nil || !view.Locked {
			t.Errorf("before the commit: %+v, %v", view, err)
		}
		return testserver.CutBefore
	})
	f.method(testmethod.Op{}, succeed).Want("k", "unavailable")
	if n := duplicate.text("SELECT count(*) FROM effects FOR UPDATE"); n != "0" {
		t.Errorf("%s rows are committed", n)
	}
}

func TestWriteThatOutlastsItsCallLosesItsKey(t *testing.T) {
	t.Parallel()
	// MySQL has no time limit for a write. On MariaDB, this statement lifts the store's.
	const endless = "/*M! SET STATEMENT max_statement_time = 0 FOR */ UPDATE accounts SET n = BENCHMARK(1e12, MD5(n)) WHERE id = 1"
	f := openAccounts(t, "")
	for key, ctxOf := range map[string]func(context.Context) context.Context{
		"cancelled": func(ctx context.Context) context.Context { return ctx }, "never cancelled": context.WithoutCancel,
	} {
		_, err := f.method(testmethod.Op{Timeout: 200 * time.Millisecond}, func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctxOf(ctx), endless)
			return err
		}).Try(t.Context(), key)
		if err == nil || idempotent.IsFinal(err) {
			t.Fatalf("%s: got %v", key, err)
		}
		m := f.method(testmethod.Op{}, succeed)
		testserver.Eventually(t, "the key to be free", func() bool {
			got, _ := m.Try(t.Context(), key)
			return got == "done" || got == "outcome-unknown"
		})
	}
	f.wantRows(2)
}

func TestLongerIdleLimitDoesNotKeepAFrozenKey(t *testing.T) {
	t.Parallel()
	if !isMariaDB(t) {
		t.Skip("only MariaDB has limits for idle transactions")
	}
	f := open(t, testserver.MySQL(t)+"?idle_transaction_timeout=600&idle_write_transaction_timeout=600")
	proxy, dsn := testserver.ProxyDSN(t, f.dsn)
	w := writeOf(idempotent.ID{Scope: "*", Key: "k"}, idempotent.StateProcessing, time.Minute)
	frozen, _, err := connect(t, dsn).store.Claim(t.Context(), w, idempotent.TxOptions{Timeout: time.Second})
	f.must(errors.Join(err, write(t.Context(), frozen.Handle(), "row")))
	proxy.Filter(func([]byte) testserver.Fault {
		<-t.Context().Done()
		return testserver.CutBefore
	})
	m := testmethod.Transactional(t, mysqlstore.New(f.db), testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) (string, error) { return "done", write(ctx, tx, "row") })
	testserver.Eventually(t, "the key to be free", func() bool { got, _ := m.Try(t.Context(), "k"); return got == "done" })
	f.wantRows(1)
}
