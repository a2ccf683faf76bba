package sqlhandle_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

var errDeclined = &idempotent.Problem{Status: 402, Code: "declined"}

func together(n int, fn func(key string)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { fn(fmt.Sprint(i)) })
	}
	wg.Wait()
}

func TestMethodCannotEndItsTransaction(t *testing.T) {
	onEachStore(t, func(f fixture) {
		send := func(query string) func(context.Context, *sql.Tx) error {
			return func(ctx context.Context, _ *sql.Tx) error {
				_, err := f.db.ExecContext(ctx, query)
				f.refused(err, "must not commit")
				return nil
			}
		}
		for _, end := range []func(context.Context, *sql.Tx) error{
			func(_ context.Context, tx *sql.Tx) error { return tx.Commit() },
			func(_ context.Context, tx *sql.Tx) error { f.refused(tx.Rollback(), "must not commit"); return nil },
			send("COMMIT"), send("/* undo */ rollback"), send("SELECT 1; COMMIT; BEGIN"),
		} {
			testmethod.Transactional(f, f.store, testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) (string, error) {
				return "ok", errors.Join(f.write(ctx, "early"), end(ctx, tx))
			}).Want("k", "internal")
			f.wantNotes("")
		}
		f.method(func(ctx context.Context) error { return f.write(ctx, "once") }).Want("k", "ok")
		f.wantNotes("once")
	})
}

// deep calls fn at the end of a long stack.
func deep(frames int, fn func()) {
	if frames == 0 {
		fn()
		return
	}
	deep(frames-1, fn)
}

func TestWriteWithoutTheCallsContextIsRefused(t *testing.T) {
	onEachStore(t, func(f fixture) {
		bare := func() {
			for _, err := range f.writeEveryWay(context.Background()) {
				f.refused(err, "pass the call's context")
			}
			f.wantNotes("") // a plain read may do without
		}
		f.method(func(context.Context) error {
			for frames := 0; frames < 150; frames += 7 {
				deep(frames, bare)
			}
			return errDeclined
		}).Want("k", "declined")
		testmethod.Leased(f, f.store, testmethod.Op{}, func(ctx context.Context) (string, error) {
			_, err := idempotent.TxStep(ctx, "step", func(ctx context.Context, _ *sql.Tx) (string, error) {
				idempotent.AfterCommit(ctx, func(context.Context) { f.ok(f.write(context.Background(), "after")) })
				bare()
				return "", nil
			})
			return "ok", errors.Join(err, f.write(context.Background(), "leased"))
		}).Want("leased", "ok")
		f.wantNotes("after leased")
	})
}

func TestAfterCommitIsDroppedWithItsSavepoint(t *testing.T) {
	onEachStore(t, func(f fixture) {
		var ran []string
		f.method(func(ctx context.Context) error {
			later := func(name string) {
				idempotent.AfterCommit(ctx, func(context.Context) { ran = append(ran, name) })
			}
			later("before")
			for name, end := range map[string]func(*sql.Tx) error{"kept": (*sql.Tx).Commit, "undone": (*sql.Tx).Rollback} {
				tx, err := f.db.BeginTx(ctx, nil)
				f.ok(err)
				_, err = tx.ExecContext(ctx, f.insert, name)
				later(name)
				_, setErr := tx.Exec("SAVEPOINT own")
				later("inner")
				_, undoErr := tx.Exec("ROLLBACK TO SAVEPOINT own")
				f.ok(errors.Join(err, setErr, undoErr, end(tx)))
			}
			later("after")
			return nil
		}).Want("k", "ok")
		if f.wantNotes("kept"); strings.Join(ran, " ") != "before kept after" {
			f.Errorf("these ran: %v", ran)
		}
	})
}

func TestTransactionThatIsLeftOpenIsNotCommitted(t *testing.T) {
	onEachStore(t, func(f fixture) {
		f.method(func(ctx context.Context) error {
			f.ok(f.write(ctx, "kept"))
			tx, err := f.db.BeginTx(ctx, nil)
			f.ok(err)
			_, err = tx.ExecContext(ctx, f.insert, "abandoned")
			return err
		}).Want("k", "ok")
		f.wantNotes("kept")
	})
}

func TestRollbackNeverTakesAnotherWriteInSilence(t *testing.T) {
	onEachStore(t, func(f fixture) {
		audit := func(answer error) testmethod.Method {
			return f.method(func(ctx context.Context) error {
				tx, err := f.db.BeginTx(ctx, nil)
				f.ok(err)
				f.ok(errors.Join(f.write(ctx, "audit"), tx.Rollback()))
				return answer
			})
		}
		_, err := audit(nil).Try(f.Context(), "k")
		f.refused(err, "end it before other writes")
		audit(errDeclined).Want("k", "declined")
		f.wantNotes("")
	})
}

func TestStatementsMayOverlapAsOnAPool(t *testing.T) {
	onEachStore(t, func(f fixture) {
		f.exec("INSERT INTO notes VALUES ('a'), ('b')")
		f.method(func(ctx context.Context) error {
			rows, err := f.db.QueryContext(ctx, "SELECT text FROM notes ORDER BY text")
			f.ok(err)
			defer rows.Close()
			for rows.Next() {
				var note string
				f.ok(rows.Scan(&note))
				f.ok(f.write(ctx, note+note))
			}
			together(3, func(string) {
				if err := f.writeInTx(ctx, nil, f.insert); err != nil {
					f.Error(err)
				}
			})
			together(8, func(string) {
				if got := f.notes(ctx); len(got) != 7 {
					f.Errorf("read %q", got)
				}
			})
			return rows.Err()
		}).Want("k", "ok")
		f.wantNotes("a aa b bb tx tx tx")
	})
}

func TestStatementPreparedAnywhereRunsWhereItsContextLeads(t *testing.T) {
	onEachStore(t, func(f fixture) {
		early, err := f.db.PrepareContext(f.Context(), f.insert)
		f.ok(err)
		defer early.Close()
		var late *sql.Stmt
		add := func(ctx context.Context, note string) {
			for _, stmt := range []*sql.Stmt{early, late} {
				_, err := stmt.ExecContext(ctx, note)
				f.ok(err)
			}
		}
		f.method(func(ctx context.Context) error {
			late, err = f.db.PrepareContext(ctx, f.insert+" ")
			f.ok(err)
			add(ctx, "undone")
			return errDeclined
		}).Want("first", "declined")
		defer late.Close()
		f.method(func(ctx context.Context) error { add(ctx, "call"); return nil }).Want("second", "ok")
		add(f.Context(), "pool")
		f.wantNotes("call call pool pool")
	})
}

// A migration tool keeps one connection, and the service has limited the handle in place of the pool.
func TestCallsNeedNoSecondConnection(t *testing.T) {
	onEachStore(t, func(f fixture) {
		f.db.SetMaxOpenConns(4)
		kept, err := f.db.Conn(f.Context())
		f.ok(err)
		defer kept.Close()
		f.ok(kept.PingContext(f.Context()))
		m := f.method(func(ctx context.Context) error {
			return errors.Join(f.write(ctx, "n"), f.db.QueryRowContext(ctx, "SELECT count(*) FROM notes").Scan(new(int)))
		})
		together(8, func(key string) { m.Want(key, "ok") })
		f.wantNotes("n n n n n n n n")
	})
}

func TestReadOnlyTransactionsMayCommitInTheOrderThatTheyBegan(t *testing.T) {
	onEachStore(t, func(f fixture) {
		f.method(func(ctx context.Context) error {
			var open [3]*sql.Tx
			for i := range open {
				tx, err := f.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
				f.ok(err)
				open[i] = tx
			}
			return errors.Join(open[0].Commit(), open[1].Commit(), open[2].Commit(), f.write(ctx, "after"))
		}).Want("k", "ok")
		f.wantNotes("after")
	})
}
