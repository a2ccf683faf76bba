package mysqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
)

var errDeclined = &idempotent.Problem{Status: 402, Code: "declined"}

// run sends statements, ignores their errors, and returns result.
func run(result error, statements ...string) body {
	return func(ctx context.Context, tx *sql.Tx) error {
		for _, statement := range statements {
			_, _ = tx.ExecContext(ctx, statement)
		}
		return result
	}
}

const addRow = "INSERT INTO effects VALUES ('row')"

func TestStatementThatWouldCommitIsRefused(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t)+"?multiStatements=true")
	f.exec("CREATE TABLE other (n INT)")
	for _, statement := range []string{
		"COMMIT", "ROLLBACK", "START TRANSACTION", "SET autocommit = 1", "CREATE TABLE made (n INT)", "TRUNCATE other",
		"COMMIT AND CHAIN", "LOCK TABLES other WRITE", "LOCK TABLES other READ", "/*! COMMIT */", addRow + "; COMMIT",
	} {
		f.method(testmethod.Op{}, run(nil, statement, addRow)).Want("k", "internal")
		f.method(testmethod.Op{}, run(errDeclined, statement, addRow)).Want("k", "internal")
	}
	f.wantRows(0)
	f.method(testmethod.Op{}, succeed).Want("k", "done")
}

const commitsUnseen = "CREATE PROCEDURE commits() BEGIN START TRANSACTION; INSERT INTO effects VALUES ('other'); COMMIT; END"

func TestUnseenCommitNeverRunsAgain(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	f.exec(commitsUnseen, "CREATE PROCEDURE adds() "+addRow)
	for i, commit := range []body{
		run(nil, "CALL commits()"),
		run(nil, "CALL commits()", addRow),
		run(errDeclined, "CALL commits()"),
		run(errors.New("failed"), "PREPARE hidden FROM 'COMMIT'", "EXECUTE hidden"),
		run(nil, "ANALYZE TABLE effects"),
	} {
		m, key := f.method(testmethod.Op{}, commit), fmt.Sprint(i)
		m.Want(key, "outcome-unknown")
		m.Want(key, "outcome-unknown")
		f.wantRows(i + 1)
	}
	f.method(testmethod.Op{}, run(errDeclined, "CALL adds()")).Want("declined", "declined")
	f.method(testmethod.Op{}, run(nil, "CALL adds()", "SAVEPOINT s", "CALL adds()", "ROLLBACK TO s")).Want("plain", "done")
	f.wantRows(5 + 2)
}

func TestProcedureThatRollsBackCannotWriteAfterwards(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	f.exec("CREATE PROCEDURE restarts() BEGIN ROLLBACK; " + addRow + "; COMMIT; END")
	f.method(testmethod.Op{}, run(nil, "CALL restarts()")).Want("k", "outcome-unknown")
	f.wantRows(0)
}

func TestWriteThatCannotBeRolledBackNeverRunsAgain(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	f.method(testmethod.Op{}, run(errDeclined, "CREATE TEMPORARY TABLE scratch (n INT)", "INSERT INTO scratch VALUES (1)")).Want("temporary", "declined")
	f.exec("ALTER TABLE effects ENGINE = MyISAM")
	m := f.method(testmethod.Op{}, run(errors.New("failed")))
	_, err := m.Try(t.Context(), "k")
	if strings.Contains(err.Error(), "GTID consistency") { // MySQL can refuse the write itself
		f.wantRows(0)
		return
	}
	f.wantError(errors.Unwrap(err), "not InnoDB")
	m.Want("k", "outcome-unknown")
	f.wantRows(1)
}

// deadlock makes tx the victim of one, and returns that error.
func (f *fixture) deadlock(ctx context.Context, tx *sql.Tx) error {
	rival, err := f.db.BeginTx(f.Context(), nil)
	f.must(err)
	defer func() { f.must(rival.Rollback()) }()
	lock := func(tx *sql.Tx, id int) error {
		_, err := tx.ExecContext(ctx, "UPDATE accounts SET n = n + 1 WHERE id = ?", id)
		return err
	}
	// The server undoes the transaction that has written less.
	_, err = rival.ExecContext(ctx, "INSERT INTO effects VALUES ('rival')"+strings.Repeat(", ('rival')", 50))
	f.must(errors.Join(err, lock(rival, 1), lock(tx, 2)))
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { _ = lock(rival, 2) })
	err = lock(tx, 1)
	f.wantError(err, "Deadlock")
	return err
}

func openAccounts(t *testing.T, parameters string) *fixture {
	f := open(t, testserver.MySQL(t)+parameters)
	f.exec("CREATE TABLE accounts (id INT PRIMARY KEY, n INT)", "INSERT INTO accounts VALUES (1, 0), (2, 0)")
	return f
}

func TestDeadlockCommitsNothingWhateverTheMethodReports(t *testing.T) {
	t.Parallel()
	f := openAccounts(t, "")
	for i, report := range []func(error) error{
		func(err error) error { return err },
		func(error) error { return nil },
		func(error) error { return errDeclined },
		func(error) error { return idempotent.KeepWrites(errDeclined) },
	} {
		key := fmt.Sprint(i)
		f.method(testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) error {
			return run(report(f.deadlock(ctx, tx)), addRow)(ctx, tx)
		}).Want(key, "unavailable")
		f.wantRows(i)
		f.method(testmethod.Op{}, succeed).Want(key, "done")
	}
}

func TestNothingIsSentAfterAnIgnoredDeadlock(t *testing.T) {
	t.Parallel()
	f := openAccounts(t, "")
	f.exec(commitsUnseen)
	f.method(testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "SAVEPOINT s")
		f.must(err)
		_ = f.deadlock(ctx, tx)
		_, _ = tx.ExecContext(ctx, "ROLLBACK TO s") // the deadlock has undone more than that
		f.wantError(write(ctx, tx, "row"), "Deadlock")
		return run(nil, "CALL commits()")(ctx, tx)
	}).Want("k", "unavailable")
	if n := f.text("SELECT count(*) FROM effects"); n != "0" {
		t.Errorf("%s rows are committed", n)
	}
}

// stepped has one committing step, which writes a row and calls then.
func (f *fixture) stepped(then body) testmethod.Method {
	return testmethod.Leased(f.T, f.store, testmethod.Op{}, func(ctx context.Context) (string, error) {
		done, err := idempotent.TxStep(ctx, "step", func(ctx context.Context, tx *sql.Tx) (string, error) {
			return "done", errors.Join(write(ctx, tx, "row"), then(ctx, tx))
		})
		if err != nil {
			return "", idempotent.Retryable(err)
		}
		return done, nil
	})
}

func TestStepRunsAgainAfterADeadlockButNotAfterACommit(t *testing.T) {
	t.Parallel()
	f := openAccounts(t, "")
	_, err := f.stepped(func(ctx context.Context, tx *sql.Tx) error {
		_ = f.deadlock(ctx, tx)
		return write(ctx, tx, "row")
	}).Try(t.Context(), "deadlock")
	if f.wantRows(0); err == nil {
		t.Error("a step that was rolled back was reported as done")
	}
	f.stepped(succeed).Want("deadlock", "done")
	f.exec(commitsUnseen)
	for i, commit := range []body{run(nil, "CALL commits()"), run(errDeclined, "CALL commits()")} {
		_, _ = f.stepped(commit).Try(t.Context(), fmt.Sprint(i))
		_, _ = f.stepped(succeed).Try(t.Context(), fmt.Sprint(i))
		f.wantRows(i + 2)
	}
}

func TestLockWaitNeverUndoesOneStatementOfACallThatCommits(t *testing.T) {
	t.Parallel()
	f := openAccounts(t, "?innodb_lock_wait_timeout=1")
	rival, err := f.db.BeginTx(t.Context(), nil)
	f.must(err)
	_, err = rival.ExecContext(t.Context(), "UPDATE accounts SET n = n + 10 WHERE id = 1")
	f.must(err)
	credit := func(_ context.Context, tx *sql.Tx) error {
		return run(nil, "UPDATE accounts SET n = n + 1 WHERE id = 1", addRow)(context.Background(), tx)
	}
	f.method(testmethod.Op{}, credit).Want("k", "unavailable")
	f.wantRows(0)
	f.must(rival.Rollback())
	f.method(testmethod.Op{}, credit).Want("other", "done")
	if n := f.text("SELECT n FROM accounts WHERE id = 1"); n != "1" {
		t.Errorf("the account has %s", n)
	}
}

// hold starts a call that stays in its transaction until end is given its result.
func (f *fixture) hold(key string) (end func(error)) {
	reached, result, done := make(chan struct{}), make(chan error), make(chan struct{})
	m := f.method(testmethod.Op{Timeout: time.Minute}, func(ctx context.Context, _ *sql.Tx) error {
		close(reached)
		select {
		case err := <-result:
			return err
		case <-f.Context().Done():
			return ctx.Err()
		}
	})
	go func() {
		defer close(done)
		_, _ = m.Try(context.Background(), key)
	}()
	select {
	case <-reached:
	case <-done:
		f.Fatalf("the call for %q did not run", key)
	}
	return func(err error) {
		result <- err
		<-done
	}
}

func (f *fixture) expire() { f.exec("UPDATE idempotency_records SET expires_at = 1") }

func (f *fixture) wantSwept(want int) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), 20*time.Second)
	defer cancel()
	if n, err := f.store.Sweep(ctx, 1000); n != want || err != nil {
		f.Fatalf("swept %d (%v), want %d", n, err, want)
	}
}

// A call that waited for a lock would fail, since the holders stay until the test lets them go.
func TestHeldKeysBlockNeitherDuplicatesNorNeighbours(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	other := connect(t, f.dsn)
	tx, leased := other.method(testmethod.Op{}, succeed), other.leased()
	tx.Want("c-swept", "done")
	f.expire()
	f.wantSwept(1)
	tx.Want("e-expired", "done")
	tx.Want("f-expired", "done")
	f.expire()

	first := f.hold("g-second")
	tx.Want("g-second", "in-progress")
	first(errors.New("rolled back"))
	rows, held := 3, []string{"a-new", "c-swept", "e-expired", "g-second"}
	var ends []func(error)
	for _, key := range held {
		ends = append(ends, f.hold(key))
	}
	f.wantSwept(1)
	for _, key := range held {
		tx.Want(key, "in-progress")
		leased.Want(key, "in-progress")
		if view, err := other.store.Get(t.Context(), idempotent.ID{Scope: "*", Key: key}); err != nil || !view.Locked {
			t.Errorf("%s: got %+v, %v", key, view, err)
		}
		for _, neighbour := range []string{key[:1], key + "+"} {
			tx.Want(neighbour, "done")
			leased.Want(neighbour+"leased", "done")
			rows += 2
		}
	}
	for _, end := range ends {
		end(nil)
	}
	f.wantRows(rows + len(held))
}

func TestFinalErrorIsStoredOnceARivalLeavesTheKeyUnused(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	end := f.hold("k")
	time.AfterFunc(200*time.Millisecond, func() { end(errors.New("rolled back")) })
	failure := writeOf(idempotent.ID{Scope: "*", Key: "k"}, idempotent.StateFailed, time.Hour)
	failure.Record.Owner = 0
	f.put(failure)
	f.wantRows(0)
}

func TestBusyKeysNeverDeadlockEachOther(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	const keys, processes = 60, 3
	ctx, stop := context.WithCancel(t.Context())
	var callers, sweeper sync.WaitGroup
	sweeper.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if _, err := f.store.Sweep(t.Context(), 5); err != nil {
				t.Error(err)
			}
		}
	})
	for i := range keys {
		f.method(testmethod.Op{TTL: time.Nanosecond}, succeed).Want(fmt.Sprint(2*i), "done")
	}
	for range processes {
		p := connect(t, f.dsn)
		for _, m := range []testmethod.Method{p.method(testmethod.Op{}, run(errors.New("rolled back"))), p.method(testmethod.Op{}, succeed), p.leased()} {
			callers.Go(func() {
				for i := range keys {
					if got, err := m.Try(t.Context(), fmt.Sprint(i)); !strings.HasPrefix(got, "done") && got != "in-progress" && got != "internal" {
						t.Errorf("key %d: %s: %v", i, got, errors.Unwrap(err))
					}
				}
			})
		}
	}
	callers.Wait()
	stop()
	sweeper.Wait()
	m := f.method(testmethod.Op{}, succeed)
	for i := range keys {
		_, err := m.Try(t.Context(), fmt.Sprint(i))
		f.must(err)
	}
	f.wantRows(2 * keys)
}

func TestMethodHasTheIsolationThatItAsksFor(t *testing.T) {
	t.Parallel()
	f := openAccounts(t, "")
	for level, wantChange := range map[sql.IsolationLevel]bool{sql.LevelDefault: false, sql.LevelReadCommitted: true} {
		f.method(testmethod.Op{Isolation: level}, func(ctx context.Context, tx *sql.Tx) error {
			var before, after int
			f.must(tx.QueryRowContext(ctx, "SELECT sum(n) FROM accounts").Scan(&before))
			f.exec("UPDATE accounts SET n = n + 1")
			if f.must(tx.QueryRowContext(ctx, "SELECT sum(n) FROM accounts").Scan(&after)); (after != before) != wantChange {
				t.Errorf("%v: read %d, and then %d", level, before, after)
			}
			return nil
		}).Want(level.String(), "done")
	}
}

func TestConnectionGoesBackAsItWas(t *testing.T) {
	t.Parallel()
	for _, parameters := range []string{"?wait_timeout=777&innodb_lock_wait_timeout=7", "?autocommit=0"} {
		f := open(t, testserver.MySQL(t)+parameters)
		f.db.SetMaxOpenConns(1)
		session := func() (all string) {
			rows, err := f.db.QueryContext(t.Context(), "SHOW SESSION VARIABLES WHERE Variable_name REGEXP 'timeout|_time$|autocommit|read_only|isolation|safe_updates|pseudo_thread_id'")
			f.must(err)
			for rows.Next() {
				var name, value string
				f.must(rows.Scan(&name, &value))
				all += name + "=" + value + " "
			}
			f.must(errors.Join(rows.Err(), rows.Close()))
			return all + "locks=" + f.text("SELECT RELEASE_ALL_LOCKS()")
		}
		before := session()
		for name, use := range map[string]func(){
			"commit":  func() { f.method(testmethod.Op{Isolation: sql.LevelSerializable}, succeed).Want("a", "done") },
			"failure": func() { f.method(testmethod.Op{}, run(errDeclined)).Want("b", "declined") },
			"step":    func() { f.stepped(succeed).Want("c", "done") },
			"sweep":   func() { _, err := f.store.Sweep(t.Context(), 1); f.must(err) },
			"expired key, and a replay": func() {
				f.method(testmethod.Op{TTL: time.Nanosecond}, succeed).Want("d", "done")
				for _, want := range []string{"done", "done again"} {
					(&fixture{t, f.dsn, f.db, mysqlstore.New(f.db)}).method(testmethod.Op{}, succeed).Want("d", want)
				}
			},
		} {
			if use(); session() != before {
				t.Errorf("%s, %s: the session was\n%s\nand is\n%s", parameters, name, before, session())
			}
		}
	}
}

func TestSilentNetworkHoldsNoCallerUp(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	for i, c := range []struct {
		lost   string
		result error
	}{{"COMMIT", nil}, {"ROLLBACK", errDeclined}} {
		proxy, dsn := testserver.ProxyDSN(t, f.dsn)
		proxy.Filter(func(sent []byte) testserver.Fault {
			if strings.HasSuffix(string(sent), c.lost) {
				<-t.Context().Done()
				return testserver.CutBefore
			}
			return testserver.Pass
		})
		testmethod.Transactional(t, connect(t, dsn).store, testmethod.Op{Timeout: time.Second}, func(ctx context.Context, tx *sql.Tx) (string, error) {
			return "done", errors.Join(write(ctx, tx, "row"), c.result)
		}, idempotent.WithStoreTimeout(time.Second)).Want(c.lost, "unavailable")
		m := f.method(testmethod.Op{}, succeed)
		testserver.Eventually(t, "the key to be free", func() bool { got, _ := m.Try(t.Context(), c.lost); return got == "done" })
		f.wantRows(i + 1)
	}
}

// The session is not idle, and its client does not hang up.
func TestEndlessStatementLosesItsKey(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	w := writeOf(idempotent.ID{Scope: "*", Key: "k"}, idempotent.StateProcessing, time.Minute)
	frozen, _, err := f.store.Claim(t.Context(), w, idempotent.TxOptions{Timeout: time.Second})
	f.must(err)
	f.must(write(t.Context(), frozen.Handle(), "row"))
	ctx, thaw := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer thaw()
	wg.Go(func() { _, _ = frozen.Handle().ExecContext(ctx, "SELECT SLEEP(100)") })
	m := connect(t, f.dsn).method(testmethod.Op{}, succeed)
	testserver.Eventually(t, "the key to be free", func() bool { got, _ := m.Try(t.Context(), "k"); return got == "done" })
	if w.Record.State = idempotent.StateCompleted; frozen.Commit(t.Context(), &w) == nil {
		t.Error("it committed after it had lost its key")
	}
	f.wantRows(1)
}

func TestLostCommitHasOneEffect(t *testing.T) {
	t.Parallel()
	proxy, dsn := testserver.ProxyDSN(t, testserver.MySQL(t))
	f := open(t, dsn)
	m := f.method(testmethod.Op{}, succeed)
	proxy.Once("COMMIT", testserver.CutAfter)
	m.Want("after", "done")
	m.Want("after", "done again")
	proxy.Once("COMMIT", testserver.CutBefore)
	m.Want("before", "unavailable")
	f.wantRows(1)
	testserver.Eventually(t, "the key to be free", func() bool { got, _ := m.Try(t.Context(), "before"); return got == "done" })
	f.wantRows(2)
}

// The second transaction gets the session that the first has just left.
func TestTransactionWithNoKeyMayStartWithAProcedure(t *testing.T) {
	t.Parallel()
	f, ctx := open(t, testserver.MySQL(t)), t.Context()
	f.exec("CREATE PROCEDURE adds() " + addRow)
	for range 10 {
		for _, statement := range []string{addRow, "CALL adds()"} {
			tx, err := f.store.Begin(ctx, "", idempotent.TxOptions{Timeout: time.Minute})
			f.must(err)
			_, err = tx.Handle().ExecContext(ctx, statement)
			f.must(errors.Join(err, tx.Commit(ctx, nil)))
		}
	}
	f.wantRows(20)
}
