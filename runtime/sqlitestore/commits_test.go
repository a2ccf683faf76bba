package sqlitestore_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"modernc.org/sqlite"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
	"github.com/idemgen/idemgen/runtime/storage"
)

// leaveCommitOpen starts call, and returns once its first write has left its commit to
// the next transaction. wait returns when call has.
func (f fixture) leaveCommitOpen(call func()) (wait func()) {
	f.t.Helper()
	var wg sync.WaitGroup
	defer f.PretendWaiter()()
	wg.Go(call)
	testserver.Eventually(f.t, "a commit to be shared", f.CommitIsOpen)
	return wg.Wait
}

// finishedCall is leaveCommitOpen for a call that writes a row, and must succeed.
func (f fixture) finishedCall() (wait func()) {
	m := f.method(testmethod.Op{Name: "finished"}, succeed)
	return f.leaveCommitOpen(func() {
		m.Want("finished", "ok")
		if n, err := f.count(context.Background(), "row"); n == 0 {
			f.t.Errorf("it was answered before its commit (%v)", err)
		}
		m.Want("finished", "ok again")
	})
}

func statement(text string) func(context.Context, *sql.Tx) error {
	return func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, text)
		return err
	}
}

func cancelledWrite(ctx context.Context, tx *sql.Tx) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Millisecond)
	defer cancel()
	return statement(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
		INSERT INTO effects SELECT 'row' FROM n WHERE i < 0`)(ctx, tx)
}

func TestACallInASharedCommitEndsAsAloneAndHarmsNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		then func(context.Context, *sql.Tx) error
		want string
		rows int
	}{
		"succeeds":        {succeed, "ok", 1},
		"declines":        {func(context.Context, *sql.Tx) error { return errRefusal }, "refused", 0},
		"panics":          {func(context.Context, *sql.Tx) error { panic("no") }, "internal", 0},
		"cancelled write": {cancelledWrite, "", 0},
		"Commit":          {func(_ context.Context, tx *sql.Tx) error { return tx.Commit() }, "outcome-unknown", 1},
		"Rollback":        {func(_ context.Context, tx *sql.Tx) error { return tx.Rollback() }, "internal", 0},
		"COMMIT":          {statement("COMMIT"), "outcome-unknown", 1},
		"COMMIT, BEGIN":   {statement("COMMIT; BEGIN"), "outcome-unknown", 1},
		"ROLLBACK":        {statement("ROLLBACK"), "internal", 0},
		"own savepoint": {func(ctx context.Context, tx *sql.Tx) error {
			return errors.Join(statement("SAVEPOINT idempotency")(ctx, tx), errRefusal)
		}, "refused", 0},
	} {
		try := func(f fixture) {
			got, err := f.method(testmethod.Op{}, c.then).Try(f.t.Context(), "k")
			if c.want != "" && got != c.want || c.want == "" && (err == nil || idempotent.IsFinal(err)) {
				f.t.Errorf("got %q (%v), want %q", got, err, c.want)
			}
		}
		t.Run(name+" after a transactional call", func(t *testing.T) {
			f := open(t)
			wait := f.finishedCall()
			try(f)
			wait()
			f.wantRows(1 + c.rows)
		})
		t.Run(name+" after a leased claim", func(t *testing.T) {
			f, runs := open(t), 0
			m := testmethod.Leased(t, f.Store, testmethod.Op{}, func(context.Context) (string, error) { runs++; return "ok", nil })
			wait := f.leaveCommitOpen(func() { m.Want("leased", "ok") })
			try(f)
			wait()
			if f.wantRows(c.rows); runs != 1 {
				t.Errorf("the leased method ran %d times", runs)
			}
		})
	}
}

func TestSlowMethodKeepsNoFinishedCallWaiting(t *testing.T) {
	f := open(t)
	wait := f.finishedCall()
	f.method(testmethod.Op{Name: "slow"}, func(context.Context, *sql.Tx) error { wait(); return nil }).Want("slow", "ok")
	f.wantRows(2)
}

func TestDeferredForeignKeyInASharedCommitBlamesItsOwnCall(t *testing.T) {
	f := open(t)
	if _, err := f.DB().Exec("CREATE TABLE nodes (id INTEGER PRIMARY KEY, parent REFERENCES nodes DEFERRABLE INITIALLY DEFERRED)"); err != nil {
		t.Fatal(err)
	}
	mapper := idempotent.WithErrorMapper(func(err error) *idempotent.Problem {
		if errors.As(err, new(*sqlite.Error)) {
			return errRefusal
		}
		return nil
	})
	method := func(text string) testmethod.Method {
		return testmethod.Transactional(t, f.Store, testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) (string, error) {
			return "ok", errors.Join(statement(text)(ctx, tx), write(ctx, tx, "row"))
		}, mapper)
	}
	guilty := method("INSERT INTO nodes VALUES (1, 2)")
	wait := f.leaveCommitOpen(func() { guilty.Want("guilty", "refused") })
	method("INSERT INTO nodes VALUES (3, NULL)").Want("innocent", "ok")
	wait()
	f.wantRows(1)
}

func TestWaiterThatLeavesStrandsNoCommit(t *testing.T) {
	f := open(t)
	wait := f.finishedCall()
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := f.Sweep(gone, 1); err == nil {
		t.Error("a cancelled sweep succeeded")
	}
	wait()
	f.wantRows(1)
}

func TestTxStepMakesTheOpenCommitFirst(t *testing.T) {
	f := open(t)
	var steps atomic.Int64
	testmethod.Leased(t, f.Store, testmethod.Op{}, func(ctx context.Context) (string, error) {
		wait := f.finishedCall()
		return idempotent.TxStep(ctx, "step", func(ctx context.Context, tx *sql.Tx) (string, error) {
			steps.Add(1)
			wait()
			return "ok", write(ctx, tx, "row")
		})
	}).Want("k", "ok")
	if f.wantRows(2); steps.Load() != 1 {
		t.Errorf("the step ran %d times", steps.Load())
	}
}

func TestCloseAnswersThoseWhoWaitForACommit(t *testing.T) {
	f := open(t)
	m := f.method(testmethod.Op{}, succeed)
	wait := f.leaveCommitOpen(func() { m.Want("k", "unavailable") })
	if err := f.Close(); err != nil {
		t.Fatal(err)
	}
	wait()
	again, err := sqlitestore.Open(f.SingleWriter())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = again.Close() })
	f.Store = again
	f.method(testmethod.Op{}, succeed).Want("k", "ok")
	f.wantRows(1)
}

func TestStoresOwnWriteOutlivesANeighbourThatEndsTheTransaction(t *testing.T) {
	for name, then := range map[string]func(context.Context, *sql.Tx) error{"cancelled write": cancelledWrite, "COMMIT": statement("COMMIT")} {
		t.Run(name, func(t *testing.T) {
			f := open(t)
			w := storage.Write{ID: storage.ID{Key: "own"}, Record: storage.Record{State: storage.StateProcessing, Hash: []byte{1}, Revision: 1, Owner: 1}, TTL: time.Hour}
			wait := f.leaveCommitOpen(func() {
				if _, ok, err := f.Swap(t.Context(), w); !ok {
					t.Errorf("the write failed: %v", err)
				}
			})
			_, _ = f.method(testmethod.Op{}, then).Try(t.Context(), "k")
			wait()
			if view, err := f.Get(t.Context(), w.ID); view.Revision() != 1 {
				t.Errorf("got %+v, %v", view, err)
			}
		})
	}
}
