package sqlhandle_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
)

// A stranger is an argument that holds its statement up, as a row that the call has locked would.
type stranger struct {
	arrive  func()
	proceed chan struct{}
}

func (s stranger) Value() (driver.Value, error) {
	s.arrive()
	<-s.proceed
	return "stranger", nil
}

type closer struct {
	sql.Result
	query *sql.Stmt
}

func (c closer) RowsAffected() (int64, error) { return 0, c.query.Close() }

// A sql.Result locks the connection that made it, even if another request has that by now.
func TestResultDoesNotWaitForAnotherRequest(t *testing.T) {
	onEachStore(t, func(f fixture) {
		stmt, err := f.db.PrepareContext(f.Context(), f.insert)
		f.ok(err)
		defer stmt.Close()
		for key, write := range map[string]func(context.Context) (sql.Result, error){
			"text":     func(ctx context.Context) (sql.Result, error) { return f.db.ExecContext(ctx, f.insert, "call") },
			"prepared": func(ctx context.Context) (sql.Result, error) { return stmt.ExecContext(ctx, "call") },
			"closed statement": func(ctx context.Context) (sql.Result, error) {
				query, err := f.db.PrepareContext(ctx, "SELECT count(*) FROM notes") //nolint:sqlclosecheck // its result does
				f.ok(err)
				return closer{query: query}, query.QueryRowContext(ctx).Scan(new(int))
			},
			"own transaction": func(ctx context.Context) (sql.Result, error) {
				tx, err := f.db.BeginTx(ctx, nil)
				f.ok(err)
				result, err := tx.ExecContext(ctx, f.insert, "call")
				return result, errors.Join(err, tx.Commit())
			},
		} {
			var other sync.WaitGroup
			arrived := make(chan struct{})
			s := stranger{sync.OnceFunc(func() { close(arrived) }), make(chan struct{})}
			limit := time.AfterFunc(10*time.Second, func() { close(s.proceed) })
			f.method(func(ctx context.Context) error {
				result, err := write(ctx)
				f.ok(err)
				other.Go(func() { _, _ = f.db.ExecContext(f.Context(), f.insert, s) })
				<-arrived
				_, err = result.RowsAffected()
				return err
			}).Want(key, "ok")
			if limit.Stop() {
				close(s.proceed)
			} else {
				f.Errorf("%s: the call waited for the other request", key)
			}
			other.Wait()
		}
	})
}

func TestOwnTransactionNeverReadsASnapshotThatBeganBesideIt(t *testing.T) {
	onEachServer(t, func(f fixture) {
		_, err := testmethod.Transactional(f, f.store, testmethod.Op{Isolation: sql.LevelRepeatableRead}, func(ctx context.Context, _ *sql.Tx) (string, error) {
			tx, err := f.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
			f.ok(err)
			f.notes(ctx)
			var elsewhere sync.WaitGroup
			elsewhere.Go(func() { f.ok(f.write(f.Context(), "spent")) })
			elsewhere.Wait()
			return "ok", errors.Join(f.spendOnce(ctx, tx, lockAccount), tx.Commit())
		}).Try(f.Context(), "k")
		f.refused(err, "set isolation= or Config.Isolation")
		f.wantNotes("spent")
	})
}

// On a pool, the account's lock would keep two goroutines from taking these turns.
func TestOwnTransactionsCannotPassEachOthersLocks(t *testing.T) {
	onEachServer(t, func(f fixture) {
		_, err := testmethod.Transactional(f, f.store, testmethod.Op{Isolation: sql.LevelReadCommitted}, func(ctx context.Context, _ *sql.Tx) (string, error) {
			var txs [2]*sql.Tx
			for i := range txs {
				var err error
				txs[i], err = f.db.BeginTx(ctx, nil)
				f.ok(err)
				f.ok(txs[i].QueryRowContext(ctx, lockAccount).Scan(new(int)))
				f.ok(txs[i].QueryRowContext(ctx, "SELECT count(*) FROM notes").Scan(new(int)))
			}
			for _, tx := range txs {
				_, _ = tx.ExecContext(ctx, f.insert, "spent") // hiding the error must not help
				_ = tx.Commit()
			}
			return "ok", nil
		}).Try(f.Context(), "k")
		f.refused(err, "end it before other writes")
		f.wantNotes("")
	})
}

func TestLimitIsPassedOnFromAHandleThatTheStoreLacks(t *testing.T) {
	t.Parallel()
	f := postgres(t)
	f.db.SetMaxOpenConns(1)
	testmethod.Transactional(f, f.store, testmethod.Op{Timeout: 5 * time.Second}, func(ctx context.Context, _ *sql.Tx) (string, error) {
		tx, err := f.db.BeginTx(ctx, nil)
		f.ok(err)
		return "ok", errors.Join(f.write(ctx, "n"), tx.Commit())
	}).Want("k", "ok")
	f.wantNotes("n")
}

func TestTextWithNoStatementRuns(t *testing.T) {
	t.Parallel()
	sqlite(t).exec("", "-- nothing", " ; /* nothing */ ;")
}

func TestSavepointInOwnTransactionNeverTakesAnotherWriteInSilence(t *testing.T) {
	onEachStore(t, func(f fixture) {
		_, err := f.method(func(ctx context.Context) error {
			tx, err := f.db.BeginTx(ctx, nil)
			f.ok(err)
			_, setErr := tx.ExecContext(ctx, "SAVEPOINT own")
			f.ok(f.write(ctx, "audit"))
			_, undoErr := tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT own")
			return errors.Join(setErr, undoErr, tx.Commit())
		}).Try(f.Context(), "k")
		f.refused(err, "end it before other writes")
	})
}

// GORM gives each write a transaction, so its rollback does not show that the method has recovered.
func TestFaultInOwnTransactionStandsUntilAWriteSucceeds(t *testing.T) {
	t.Parallel()
	f := postgres(t)
	const deadlock = "DO $$ BEGIN RAISE deadlock_detected; END $$"
	failThen := func(next func(context.Context) error) testmethod.Method {
		return f.method(func(ctx context.Context) error {
			f.ok(f.write(ctx, "first"))
			tx, err := f.db.BeginTx(ctx, nil)
			f.ok(err)
			_, err = tx.ExecContext(ctx, deadlock)
			f.refused(err, "40P01")
			return errors.Join(tx.Rollback(), next(ctx))
		})
	}
	failThen(func(ctx context.Context) error { f.notes(ctx); return nil }).Want("k", "unavailable")
	f.wantNotes("")
	failThen(func(ctx context.Context) error { return f.writeInTx(ctx, nil, f.insert) }).Want("k", "ok")
	f.wantNotes("first tx")
}
