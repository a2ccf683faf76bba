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
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/batch"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func onEachServer(t *testing.T, test func(fixture)) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) fixture{"PostgreSQL": postgres, "MariaDB": mariaDB} {
		t.Run(name, func(t *testing.T) {
			f := open(t)
			f.exec("CREATE TABLE accounts (id int PRIMARY KEY)", "INSERT INTO accounts VALUES (1), (2)")
			test(f)
		})
	}
}

// spendOnce is right on a pool: it locks the account, and then adds a note if there is none.
func (f fixture) spendOnce(ctx context.Context, tx *sql.Tx, lock string) error {
	var spent int
	if _, err := tx.ExecContext(ctx, lock); err != nil {
		return err
	}
	if err := tx.QueryRowContext(ctx, "SELECT count(*) FROM notes").Scan(&spent); err != nil || spent > 0 {
		return err
	}
	_, err := tx.ExecContext(ctx, f.insert, "spent")
	return err
}

const lockAccount = "SELECT id FROM accounts WHERE id = 1 FOR UPDATE"

func TestOwnTransactionNeverReadsAnOldSnapshot(t *testing.T) {
	onEachServer(t, func(f fixture) {
		const callers = 8
		for _, level := range []sql.IsolationLevel{sql.LevelRepeatableRead, sql.LevelReadCommitted} {
			var haveRead sync.WaitGroup
			haveRead.Add(callers)
			m := testmethod.Transactional(f, f.store, testmethod.Op{Isolation: level}, func(ctx context.Context, _ *sql.Tx) (string, error) {
				f.notes(ctx)
				haveRead.Done()
				haveRead.Wait()
				tx, err := f.db.BeginTx(ctx, nil)
				f.ok(err)
				_ = f.spendOnce(ctx, tx, lockAccount) // hiding the error must not help
				return "ok", tx.Commit()
			})
			together(callers, func(key string) {
				if _, err := m.Try(f.Context(), level.String()+key); level == sql.LevelRepeatableRead {
					f.refused(err, "set isolation= or Config.Isolation")
				} else if err != nil {
					f.Error(err)
				}
			})
		}
		f.wantNotes("spent")
	})
}

func TestOwnTransactionMayWriteAfterARead(t *testing.T) {
	onEachServer(t, func(f fixture) {
		testmethod.Transactional(f, f.store, testmethod.Op{Isolation: sql.LevelRepeatableRead}, func(ctx context.Context, _ *sql.Tx) (string, error) {
			f.notes(ctx)
			return "ok", f.writeInTx(ctx, nil, f.insert)
		}).Want("k", "ok")
		f.wantNotes("tx")
	})
}

func TestSnapshotStartsWithTheMethodsFirstQuery(t *testing.T) {
	onEachServer(t, func(f fixture) {
		for i, level := range []sql.IsolationLevel{sql.LevelRepeatableRead, sql.LevelSerializable, sql.LevelRepeatableRead} {
			testmethod.Transactional(f, f.store, testmethod.Op{Isolation: level}, func(ctx context.Context, _ *sql.Tx) (string, error) {
				var elsewhere sync.WaitGroup
				elsewhere.Go(func() { f.ok(f.write(f.Context(), "n")) })
				elsewhere.Wait()
				return fmt.Sprint(len(f.notes(ctx))), nil
			}).Want(fmt.Sprint(i), fmt.Sprint(i+1))
		}
	})
}

func TestTableLockComesBeforeTheSnapshot(t *testing.T) {
	t.Parallel()
	const callers = 8
	f := postgres(t)
	var begun sync.WaitGroup
	begun.Add(callers)
	m := testmethod.Transactional(t, f.store, testmethod.Op{Isolation: sql.LevelRepeatableRead}, func(ctx context.Context, tx *sql.Tx) (string, error) {
		begun.Done()
		begun.Wait()
		return "ok", f.spendOnce(ctx, tx, "LOCK TABLE notes IN EXCLUSIVE MODE")
	})
	together(callers, func(key string) { m.Want(key, "ok") })
	f.wantNotes("spent")
	var locks int
	f.ok(f.db.QueryRowContext(t.Context(), "SELECT count(*) FROM pg_locks l, pg_database d WHERE locktype = 'advisory' AND l.database = d.oid AND datname = current_database()").Scan(&locks))
	if locks != 0 {
		t.Errorf("%d locks have outlasted their transactions", locks)
	}
}

func TestRequestOfABatchSeesWhatItWouldSeeAlone(t *testing.T) {
	onEachServer(t, func(f fixture) {
		type request struct{ Key string }
		for _, level := range []sql.IsolationLevel{sql.LevelDefault, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
			f.exec("DELETE FROM notes")
			w := gen.NewWrapper(f.store, idempotent.WithSweepInterval(0))
			op := gen.Operation[request, int]{KeyField: "Key", Isolation: level}
			m := gen.Transactional(w, f.store, op, func(ctx context.Context, tx *sql.Tx, r request) (int, error) {
				if strings.HasSuffix(r.Key, "second") {
					return 0, f.spendOnce(ctx, tx, lockAccount)
				}
				var elsewhere sync.WaitGroup // another consumer spends once this batch has read
				defer elsewhere.Wait()
				err := tx.QueryRowContext(ctx, "SELECT count(*) FROM accounts").Scan(new(int))
				elsewhere.Go(func() { f.ok(f.write(f.Context(), "spent")) })
				return 0, err
			})
			results := batch.Call(f.Context(), m, []request{{level.String() + "first"}, {level.String() + "second"}})
			f.ok(errors.Join(results[0].Err, results[1].Err))
			f.wantNotes("spent")
		}
	})
}
