package pgxhandle_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/pgxhandle"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const insert = "INSERT INTO notes VALUES ($1)"

type fixture struct {
	*testing.T
	pool *pgxpool.Pool
	db   *pgxhandle.DB
}

func setUp(t *testing.T) fixture {
	db, err := pgxhandle.Open(t.Context(), testserver.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	f := fixture{t, db.Pool(), db}
	t.Cleanup(f.pool.Close)
	f.ok(db.Store().Migrate(t.Context()))
	_, err = f.pool.Exec(t.Context(), "CREATE TABLE notes (text text)")
	f.ok(err)
	return f
}

func (f fixture) ok(err error) {
	if f.Helper(); err != nil {
		f.Fatal(err)
	}
}

func (f fixture) refused(err error, cause string) {
	if f.Helper(); err == nil || !strings.Contains(err.Error(), cause) {
		f.Errorf("got %v, want an error with %q", err, cause)
	}
}

func (f fixture) write(ctx context.Context, text string) error {
	_, err := f.db.Exec(ctx, insert, text)
	return err
}

func (f fixture) method(fn func(context.Context) error) testmethod.Method {
	return testmethod.Transactional(f, pgstore.New(f.pool), testmethod.Op{}, func(ctx context.Context, _ pgx.Tx) (string, error) { return "ok", fn(ctx) })
}

func (f fixture) wantNotes(want string) {
	f.Helper()
	var got string
	f.ok(f.pool.QueryRow(f.Context(), "SELECT coalesce(string_agg(text, ' ' ORDER BY text), '') FROM notes").Scan(&got))
	if got != want {
		f.Errorf("the notes are %q, want %q", got, want)
	}
}

// writeEveryWay returns the errors of all the handle's methods.
func (f fixture) writeEveryWay(ctx context.Context) []error {
	var b pgx.Batch
	b.Queue(insert, "batch")
	rows, _ := f.db.Query(ctx, insert, "query")
	rows.Close()
	_, copyErr := f.db.CopyFrom(ctx, pgx.Identifier{"notes"}, []string{"text"}, pgx.CopyFromRows([][]any{{"copy"}}))
	inTx := func(tx pgx.Tx) error { _, err := tx.Exec(ctx, insert, "tx"); return err }
	return []error{
		rows.Err(), copyErr, f.write(ctx, "exec"), f.db.SendBatch(ctx, &b).Close(),
		f.db.QueryRow(ctx, insert+" RETURNING text", "row").Scan(new(string)),
		pgx.BeginFunc(ctx, f.db, inTx), pgx.BeginTxFunc(ctx, f.db, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, inTx),
	}
}

const everyWay = "batch copy exec query row tx tx"

func TestWritesCommitWithTheCall(t *testing.T) {
	f, failure := setUp(t), errors.New("after the writes")
	m := f.method(func(ctx context.Context) error {
		f.ok(errors.Join(f.writeEveryWay(ctx)...))
		return failure
	})
	m.Want("k", "internal")
	f.wantNotes("")
	failure = nil
	m.Want("k", "ok")
	m.Want("k", "ok again")
	f.wantNotes(everyWay)
}

func TestPoolServesOutsideACall(t *testing.T) {
	f := setUp(t)
	f.ok(errors.Join(f.writeEveryWay(t.Context())...))
	f.wantNotes(everyWay)
}

func TestRollbackUndoesOnlyItsSavepoint(t *testing.T) {
	f := setUp(t)
	f.method(func(ctx context.Context) error {
		f.ok(f.write(ctx, "before"))
		f.refused(pgx.BeginFunc(ctx, f.db, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "INSERT INTO notes VALUES ('undone'); SELECT 1/0")
			return err
		}), "division")
		return f.write(ctx, "after")
	}).Want("k", "ok")
	f.wantNotes("after before")
}

func TestBeginTxKeepsItsOptionsOrFails(t *testing.T) {
	f := setUp(t)
	f.method(func(ctx context.Context) error {
		_, err := f.db.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.Serializable})
		f.refused(err, "asks for serializable, but the call's transaction is read committed")
		readOnly := pgx.TxOptions{AccessMode: pgx.ReadOnly}
		f.refused(pgx.BeginTxFunc(ctx, f.db, readOnly, func(pgx.Tx) error { return f.write(ctx, "no") }), "read-only")
		f.ok(pgx.BeginTxFunc(ctx, f.db, readOnly, func(pgx.Tx) error { return nil }))
		return f.write(ctx, "yes")
	}).Want("k", "ok")
	f.wantNotes("yes")
}

func TestKeptContextFailsAndAfterCommitUsesThePool(t *testing.T) {
	f := setUp(t)
	var kept context.Context
	f.method(func(ctx context.Context) error {
		kept = context.WithoutCancel(ctx)
		idempotent.AfterCommit(ctx, func(ctx context.Context) { f.ok(f.write(ctx, "hook")) })
		return nil
	}).Want("k", "ok")
	for _, err := range f.writeEveryWay(kept) {
		f.refused(err, "is over")
	}
	f.wantNotes("hook")
}

func TestHandleOnAnotherDatabaseWritesToNeither(t *testing.T) {
	f, other := setUp(t), setUp(t)
	f.method(func(ctx context.Context) error {
		for _, err := range other.writeEveryWay(ctx) {
			f.refused(err, "not from this handle's pool")
		}
		return nil
	}).Want("k", "ok")
	f.wantNotes("")
	other.wantNotes("")
}

func TestGuardedPoolRefusesACallsContext(t *testing.T) {
	f := setUp(t)
	f.method(func(ctx context.Context) error {
		_, err := f.pool.Begin(ctx)
		f.refused(err, "the pool was used inside a transactional call")
		_, err = f.pool.Exec(ctx, insert, "around")
		return err
	}).Want("k", "internal")
	f.wantNotes("")
}

func TestGuardedPoolServesTheStoreInsideACall(t *testing.T) {
	f := setUp(t)
	inner := f.method(func(ctx context.Context) error { return f.write(ctx, "inner") })
	leased := testmethod.Leased(t, pgstore.New(f.pool), testmethod.Op{}, func(ctx context.Context) (string, error) {
		return idempotent.TxStep(ctx, "write", func(ctx context.Context, _ pgx.Tx) (string, error) { return "ok", f.write(ctx, "step") })
	})
	f.method(func(ctx context.Context) error {
		_, innerErr := inner.Try(ctx, "inner")
		_, leasedErr := leased.Try(ctx, "leased")
		_, lookupErr := inner.Lookup(ctx, "inner")
		return errors.Join(innerErr, leasedErr, lookupErr)
	}).Want("k", "ok")
	f.wantNotes("inner step")
}

func TestWriteWithoutTheCallsContextIsRefused(t *testing.T) {
	f := setUp(t)
	f.method(func(context.Context) error {
		_, beginErr := f.db.Begin(t.Context())
		f.refused(beginErr, "pass the call's context")
		f.refused(f.write(t.Context(), "alone"), "pass the call's context")
		return f.db.QueryRow(t.Context(), "SELECT count(*) FROM notes").Scan(new(int))
	}).Want("k", "ok")
	f.wantNotes("")
}

func TestAfterCommitIsDroppedWithItsSavepoint(t *testing.T) {
	f, ran := setUp(t), 0
	f.method(func(ctx context.Context) error {
		for _, end := range []error{nil, errors.New("undone")} {
			_ = pgx.BeginFunc(ctx, f.db, func(tx pgx.Tx) error {
				idempotent.AfterCommit(ctx, func(context.Context) { ran++ })
				_, err := tx.Exec(ctx, "INSERT INTO notes VALUES ('note')")
				return errors.Join(err, end)
			})
		}
		return nil
	}).Want("k", "ok")
	if f.wantNotes("note"); ran != 1 {
		t.Errorf("%d functions ran", ran)
	}
}

func TestSavepointEndsThoughItsContextHas(t *testing.T) {
	f := setUp(t)
	f.method(func(ctx context.Context) error {
		return pgx.BeginFunc(ctx, f.db, func(tx pgx.Tx) error {
			brief, cancel := context.WithCancel(ctx)
			defer cancel()
			f.refused(pgx.BeginFunc(brief, tx, func(tx pgx.Tx) error {
				_, err := tx.Exec(brief, insert, "debit")
				f.ok(err)
				cancel()
				_, err = tx.Exec(brief, insert, "credit")
				return err
			}), "canceled")
			_, err := tx.Exec(ctx, insert, "postponed")
			return err
		})
	}).Want("k", "ok")
	f.wantNotes("postponed")
}

func TestGoroutinesNeverShareTheConnection(t *testing.T) {
	f := setUp(t)
	f.method(func(ctx context.Context) error {
		var wg sync.WaitGroup
		for g := range 4 {
			wg.Go(func() {
				for i := range 500 {
					want, got := g*10000+i, 0
					if err := f.db.QueryRow(ctx, "SELECT $1::int", want).Scan(&got); err != nil {
						f.refused(err, "busy")
					} else if got != want {
						t.Errorf("read %d, want %d", got, want)
					}
				}
			})
		}
		wg.Wait()
		return f.write(ctx, "after")
	}).Want("k", "ok")
	f.wantNotes("after")
}

func TestRowsThatFailToScanFreeTheConnection(t *testing.T) {
	f := setUp(t)
	f.method(func(ctx context.Context) error {
		rows, err := f.db.Query(ctx, "SELECT 'text'")
		f.ok(err)
		defer rows.Close()
		rows.Next()
		f.refused(f.write(ctx, "during"), "busy")
		f.refused(rows.Scan(new(int)), "scan")
		return f.write(ctx, "after")
	}).Want("k", "ok")
	f.wantNotes("after")
}
