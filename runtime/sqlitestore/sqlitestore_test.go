package sqlitestore_test

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
	"github.com/idemgen/idemgen/runtime/storetest"
)

type fixture struct {
	*sqlitestore.Store
	t *testing.T
}

func open(t *testing.T) fixture {
	t.Helper()
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "test.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	if _, err := store.DB().Exec("CREATE TABLE effects (name TEXT)"); err != nil {
		t.Fatal(err)
	}
	return fixture{store, t}
}

func write(ctx context.Context, tx *sql.Tx, name string) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES (?)", name)
	return err
}

func (f fixture) count(ctx context.Context, name string) (n int, err error) {
	err = f.DB().QueryRowContext(ctx, "SELECT count(*) FROM effects WHERE name = ?", name).Scan(&n)
	return n, err
}

func (f fixture) wantRows(want int) {
	f.t.Helper()
	if got, err := f.count(f.t.Context(), "row"); got != want || err != nil {
		f.t.Fatalf("%d rows (%v), want %d", got, err, want)
	}
}

// method writes a row, and then calls then.
func (f fixture) method(op testmethod.Op, then func(context.Context, *sql.Tx) error) testmethod.Method {
	return testmethod.Transactional(f.t, f.Store, op, func(ctx context.Context, tx *sql.Tx) (string, error) {
		return "ok", errors.Join(write(ctx, tx, "row"), then(ctx, tx))
	})
}

func succeed(context.Context, *sql.Tx) error { return nil }

func TestStore(t *testing.T) {
	t.Parallel()
	f := open(t)
	storetest.RunTx(t, storetest.Database[*sql.Tx]{
		Store: f.Store, Write: write, Count: f.count,
		WhyNoReopen: "SQLite has no server, so a frozen process keeps the lock on the file until it wakes or dies",
	})
}

func TestEarlyCommitIsRefused(t *testing.T) {
	for name, commit := range map[string]func(context.Context, *sql.Tx) error{
		"method": func(_ context.Context, tx *sql.Tx) error { return tx.Commit() },
		"then fails": func(_ context.Context, tx *sql.Tx) error {
			_ = tx.Commit()
			return errors.New("failed")
		},
		"SQL": func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "COMMIT; BEGIN")
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t)
			m := f.method(testmethod.Op{}, commit)
			m.Want("k", "internal")
			f.wantRows(0)
			f.method(testmethod.Op{}, succeed).Want("k", "ok")
			f.wantRows(1)
		})
	}
}

func TestWritesAfterARollbackDoNotCommitAlone(t *testing.T) {
	for name, rollBack := range map[string]func(context.Context, *sql.Tx){
		"method": func(_ context.Context, tx *sql.Tx) { _ = tx.Rollback() },
		"SQL":    func(ctx context.Context, tx *sql.Tx) { _, _ = tx.ExecContext(ctx, "ROLLBACK") },
		"constraint": func(ctx context.Context, tx *sql.Tx) {
			_, _ = tx.ExecContext(ctx, "INSERT OR ROLLBACK INTO idempotency_migrations SELECT * FROM idempotency_migrations")
		},
		"cancelled write": func(ctx context.Context, tx *sql.Tx) {
			ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			_, _ = tx.ExecContext(ctx, `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
				INSERT INTO effects SELECT 'row' FROM n WHERE i < 0`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t)
			want := "internal"
			if name == "cancelled write" {
				want = "unavailable"
			}
			f.method(testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) error {
				rollBack(ctx, tx)
				_ = write(ctx, tx, "row")
				return nil
			}).Want("k", want)
			f.wantRows(0)
			f.method(testmethod.Op{}, succeed).Want("k", "ok")
			f.wantRows(1)
		})
	}
}

func TestSavepointsWork(t *testing.T) {
	f := open(t)
	f.method(testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "SAVEPOINT s; INSERT INTO effects VALUES ('row'); ROLLBACK TO s; RELEASE s")
		return err
	}).Want("k", "ok")
	f.wantRows(1)
}

func TestNestedCallInATransactionIsRefused(t *testing.T) {
	f := open(t)
	inner := testmethod.Leased(t, f.Store, testmethod.Op{}, func(context.Context) (string, error) { return "inner", nil })
	var kept context.Context
	f.method(testmethod.Op{}, func(ctx context.Context, _ *sql.Tx) error {
		kept = context.WithoutCancel(ctx)
		if _, err := inner.Try(ctx, "inner"); err == nil || !strings.Contains(err.Error(), "inside a transaction") {
			t.Errorf("the nested call gave %v", err)
		}
		return nil
	}).Want("outer", "ok")
	if got, err := inner.Try(kept, "inner"); got != "inner" {
		t.Fatalf("after the transaction: %q, %v", got, err)
	}
}

func TestDefaultLeaseOutlastsTheMethod(t *testing.T) {
	f := open(t)
	const timeout = 10 * time.Minute
	testmethod.Leased(t, f.Store, testmethod.Op{Timeout: timeout}, func(ctx context.Context) (string, error) {
		v, err := f.Get(ctx, idempotent.ID{Scope: idempotent.EncodeScope(""), Key: "k"})
		if err == nil && v.Record.ExpiresAt.Sub(v.Now) < timeout {
			t.Errorf("the lease ends at %v, so a long writer could starve it", v.Record.ExpiresAt)
		}
		return "ok", err
	}).Want("k", "ok")
}

func TestHungMethodGivesUpTheWriter(t *testing.T) {
	t.Parallel()
	f := open(t)
	other := f.method(testmethod.Op{}, succeed)
	f.method(testmethod.Op{Timeout: 50 * time.Millisecond}, func(context.Context, *sql.Tx) error {
		other.Want("other", "ok")
		return nil
	}).Want("hung", "internal")
	f.wantRows(1)
}

func TestReplayDoesNotWaitForTheWriter(t *testing.T) {
	f := open(t)
	done := f.method(testmethod.Op{}, succeed)
	done.Want("done", "ok")
	f.method(testmethod.Op{}, func(context.Context, *sql.Tx) error {
		done.Want("done", "ok again")
		f.wantRows(1)
		return nil
	}).Want("running", "ok")
}

func TestManyCanOpenANewFileAtOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b?c#d%41.db")
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			store, err := sqlitestore.Open(path)
			if err != nil {
				t.Error(err)
				return
			}
			defer func() { _ = store.Close() }()
			var mode string
			var sync int
			if err := store.DB().QueryRow("SELECT * FROM pragma_journal_mode, pragma_synchronous").Scan(&mode, &sync); mode != "wal" || sync != 2 {
				t.Errorf("journal %q, synchronous %d, %v", mode, sync, err)
			}
		})
	}
	wg.Wait()
	if _, err := os.Stat(path); err != nil {
		t.Fatal(err)
	}
}

func TestOpenNamesTheCause(t *testing.T) {
	text := filepath.Join(t.TempDir(), "notes.txt")
	if err := os.WriteFile(text, []byte(strings.Repeat("not a database ", 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{":memory:": "memstore", text: "not a database", filepath.Join(t.TempDir(), "no", "x.db"): "unable to open"} {
		if _, err := sqlitestore.Open(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
