package pgstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

var errTaken = &idempotent.Problem{Status: 409, Code: "taken"}

// parallel calls fn n times at once, with keys that sort next to each other.
func parallel(n int, fn func(key string)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { fn(fmt.Sprintf("%04d", i)) })
	}
	wg.Wait()
}

// rivalSQL stores a result for key k without taking its lock.
const rivalSQL = `INSERT INTO idempotency_records
	SELECT created_at, updated_at, now() + '1 hour', 1, 1, status, scope, 'k', operation, state, label, request_hash, '"rival"'
	FROM idempotency_records WHERE key = 'model'`

func TestRivalRecordAbortsTheCommit(t *testing.T) {
	for _, level := range []sql.IsolationLevel{sql.LevelDefault, sql.LevelSerializable} {
		for name, expired := range map[string]bool{"absent": false, "expired": true} {
			t.Run(level.String()+" "+name, func(t *testing.T) {
				f := open(t, testserver.Postgres(t))
				f.plain(succeed).Want("model", "ok")
				if expired {
					f.exec(rivalSQL + "; UPDATE idempotency_records SET expires_at = now(), revision = 2 WHERE key = 'k'")
				}
				f.method(testmethod.Op{Isolation: level}, func(context.Context, pgx.Tx) error {
					f.exec("DELETE FROM idempotency_records WHERE key = 'k';" + rivalSQL)
					return nil
				}).Want("k", "rival again")
				f.wantRows(1)
			})
		}
	}
}

func TestExpiredRecordSweptDuringTheMethod(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	f.plain(succeed).Want("k", "ok")
	f.exec("UPDATE idempotency_records SET expires_at = now()")
	f.plain(func(ctx context.Context, _ pgx.Tx) error {
		n, err := f.Sweep(ctx, 10)
		if n != 1 {
			t.Errorf("swept %d", n)
		}
		return err
	}).Want("k", "ok")
	f.wantRows(2)
}

func TestSweepSparesARecordThatIsBeingClaimed(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	f.plain(succeed).Want("k", "ok")
	f.exec("UPDATE idempotency_records SET expires_at = now()")
	err := pgx.BeginFunc(t.Context(), f.pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(t.Context(), "UPDATE idempotency_records SET state = 'processing', expires_at = now() + '1 hour'")
		if n, err := f.Sweep(t.Context(), 10); n != 0 || err != nil {
			t.Errorf("swept %d, %v", n, err)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	f.plain(succeed).Want("k", "in-progress")
}

func TestMethodCannotEndItsTransaction(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	f.plain(func(ctx context.Context, tx pgx.Tx) error {
		if tx.Rollback(ctx) == nil || tx.Commit(ctx) == nil {
			t.Error("ending the transaction was not refused")
		}
		return nil
	}).Want("ignored", "ok")
	f.plain(func(ctx context.Context, tx pgx.Tx) error { return tx.Commit(ctx) }).Want("returned", "internal")
	f.wantRows(1)
}

func TestCommitOnTheBareConnectionBecomesUnknown(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	commits := []body{
		func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Conn().Exec(ctx, "COMMIT; BEGIN")
			return err
		},
		func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Conn().Exec(ctx, "COMMIT")
			return errors.Join(err, write(ctx, tx, "row"))
		},
		func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Conn().Exec(ctx, "COMMIT; BEGIN")
			return errors.Join(err, idempotent.Retryable(errTaken))
		},
	}
	for i, commit := range commits {
		m := f.plain(commit)
		m.Want(fmt.Sprint(i), "outcome-unknown")
		m.Want(fmt.Sprint(i), "outcome-unknown")
		f.wantRows(i + 1)
	}
}

func TestStaleHandlesCannotTouchTheNextRequest(t *testing.T) {
	f := open(t, testserver.Postgres(t)+"&pool_max_conns=1")
	var root, savepoint pgx.Tx
	var objects pgx.LargeObjects
	f.plain(func(ctx context.Context, tx pgx.Tx) (err error) {
		root, objects = tx, tx.LargeObjects()
		savepoint, err = tx.Begin(ctx)
		return err
	}).Want("first", "ok")
	f.plain(func(ctx context.Context, _ pgx.Tx) error {
		_, objectErr := objects.Create(ctx, 0)
		_, beginErr := root.Begin(ctx)
		for i, err := range []error{
			root.Rollback(ctx), savepoint.Rollback(ctx), run("ROLLBACK")(ctx, root), root.QueryRow(ctx, "SELECT 1").Scan(nil),
			root.SendBatch(ctx, &pgx.Batch{}).Close(), objectErr, beginErr,
		} {
			if err == nil {
				t.Errorf("use %d of a stale handle succeeded", i)
			}
		}
		return nil
	}).Want("second", "ok")
	f.wantRows(2)
}

func TestSavepointsWork(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	f.plain(func(ctx context.Context, tx pgx.Tx) error {
		_ = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return errors.Join(write(ctx, tx, "row"), run("SELECT 1/0")(ctx, tx)) })
		return pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return write(ctx, tx, "row") })
	}).Want("k", "ok")
	f.wantRows(2)
}

func TestSerializableRequestsWithNeighbouringKeysDoNotConflict(t *testing.T) {
	for settings, level := range map[string]sql.IsolationLevel{"": sql.LevelSerializable, "&default_transaction_isolation=serializable": sql.LevelDefault} {
		f := open(t, testserver.Postgres(t)+settings)
		m := f.method(testmethod.Op{Isolation: level}, func(ctx context.Context, tx pgx.Tx) error {
			var got string
			err := tx.QueryRow(ctx, "SELECT current_setting('transaction_isolation') FROM pg_sleep(0.005)").Scan(&got)
			if got != "serializable" {
				t.Errorf("the method ran at %q", got)
			}
			return err
		})
		parallel(200, func(key string) { m.Want(key, "ok") })
		f.wantRows(200)
	}
}

func TestDeferredConstraintIsNotMistakenForADuplicate(t *testing.T) {
	f := open(t, testserver.Postgres(t)+"&pool_max_conns=1")
	f.exec("ALTER TABLE effects ADD UNIQUE (name) DEFERRABLE INITIALLY DEFERRED")
	f.plain(func(ctx context.Context, tx pgx.Tx) error { return write(ctx, tx, "row") }).Want("k", "internal")
	f.plain(succeed).Want("k", "ok")
	f.wantRows(1)
	if n := f.pool.Stat().NewConnsCount(); n != 1 {
		t.Fatalf("%d connections were made: one was released in a transaction", n)
	}
}

func TestConflictsAreNeverFinal(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	everythingIsFinal := idempotent.WithErrorMapper(func(error) *idempotent.Problem { return errTaken })
	for _, state := range []string{"40001", "40P01"} {
		raise := fmt.Sprintf("DO $$ BEGIN RAISE SQLSTATE '%s'; END $$", state)
		for _, fail := range []body{
			run(raise),
			func(ctx context.Context, tx pgx.Tx) error { _ = run(raise)(ctx, tx); return errTaken },
			func(ctx context.Context, tx pgx.Tx) error { _ = tx.QueryRow(ctx, raise).Scan(); return errTaken },
			func(ctx context.Context, tx pgx.Tx) error { _ = run(raise)(ctx, tx); return nil },
		} {
			f.method(testmethod.Op{}, fail, everythingIsFinal).Want("k", "unavailable")
		}
	}
	f.plain(succeed).Want("k", "ok")
	f.wantRows(1)
}

func TestFinalErrorAfterASQLError(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	m := f.plain(func(ctx context.Context, tx pgx.Tx) error { _ = run("SELECT 1/0")(ctx, tx); return errTaken })
	m.Want("cold", "taken")
	m.Want("cold", "taken again")
	f.wantRows(0)

	// The error frees the lock, so a duplicate can finish first.
	f.plain(func(ctx context.Context, tx pgx.Tx) error {
		_ = run("SELECT 1/0")(ctx, tx)
		f.plain(succeed).Want("raced", "ok")
		return errTaken
	}).Want("raced", "ok again")
	f.wantRows(1)
}

func TestSwallowedErrorsAndOpenRowsAreNotASuccess(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	f.plain(func(ctx context.Context, tx pgx.Tx) error { _ = run("SELECT 1/0")(ctx, tx); return nil }).Want("a", "internal")
	f.plain(func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Query(ctx, "SELECT generate_series(1, 10)")
		return err
	}).Want("b", "internal")
	f.wantRows(0)
}

func TestLimitsAreSetLocallyAndNeverLoosened(t *testing.T) {
	const show = "SELECT current_setting('idle_in_transaction_session_timeout') || ' ' || current_setting('statement_timeout')"
	for settings, want := range map[string][2]string{
		"": {"31s 31s", "0 0"},
		"&idle_in_transaction_session_timeout=5s&statement_timeout=1h":   {"5s 31s", "5s 1h"},
		"&idle_in_transaction_session_timeout=1d&statement_timeout=2500": {"31s 2500ms", "1d 2500ms"},
	} {
		f := open(t, testserver.Postgres(t)+"&pool_max_conns=1"+settings)
		var got [2]string
		f.plain(func(ctx context.Context, tx pgx.Tx) error { return tx.QueryRow(ctx, show).Scan(&got[0]) }).Want("k", "ok")
		if err := f.pool.QueryRow(t.Context(), show).Scan(&got[1]); got != want {
			t.Errorf("%q: in the method and after it: %q (%v), want %q", settings, got, err, want)
		}
	}
}

func TestFrozenMethodLetsGo(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.Postgres(t))
	retry := f.plain(succeed)
	for name, freeze := range map[string]body{"idle": succeed, "in a statement": run("SELECT pg_sleep(60)")} {
		f.method(testmethod.Op{Timeout: 200 * time.Millisecond}, func(ctx context.Context, tx pgx.Tx) error {
			_ = freeze(context.WithoutCancel(ctx), tx)
			testserver.Eventually(t, "the retry to run", func() bool {
				got, _ := retry.Try(t.Context(), name)
				return got == "ok"
			})
			return nil
		}).Want(name, "internal")
	}
	f.wantRows(2)
}

func TestLookUpsNeverTurnAFirstRequestAway(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	m, elsewhere := f.plain(succeed), f.plain(succeed)
	for i := range 100 {
		key := fmt.Sprint(i)
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				seen := false
				for range 1000 {
					s, err := elsewhere.Lookup(t.Context(), key)
					if err != nil || seen && s.State == idempotent.StateAbsent {
						t.Errorf("after processing: %s, %v", s.State, err)
					}
					if seen = s.State == idempotent.StateProcessing; s.State == idempotent.StateCompleted {
						return
					}
				}
			})
		}
		m.Want(key, "ok")
		wg.Wait()
	}
}

func TestMethodsThatAlsoUseATinyPoolEnd(t *testing.T) {
	f := open(t, testserver.Postgres(t)+"&pool_max_conns=2")
	m := f.method(testmethod.Op{Timeout: 200 * time.Millisecond}, func(ctx context.Context, _ pgx.Tx) error {
		return f.pool.Ping(ctx)
	}, idempotent.WithStoreTimeout(time.Second))
	answers := make(chan string, 20)
	parallel(20, func(key string) {
		got, _ := m.Try(t.Context(), key)
		answers <- got
	})
	counts := map[string]int{}
	for range 20 {
		counts[<-answers]++
	}
	if counts["ok"]+counts["internal"]+counts["unavailable"] != 20 {
		t.Fatalf("answers: %v", counts)
	}
	f.wantRows(counts["ok"])
}
