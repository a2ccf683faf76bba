package sqlhandle_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/sqlhandle"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const insert = "INSERT INTO notes VALUES ($1)"

type fixture struct {
	*testing.T
	store idempotent.TxStore[*sql.Tx]
	db    *sqlhandle.DB
}

func postgres(t *testing.T) fixture {
	f := fixture{T: t}
	pool, err := sql.Open("pgx", testserver.Postgres(t))
	f.ok(err)
	t.Cleanup(func() { _ = pool.Close() })
	f.ok(pgstore.NewSQL(pool).Migrate(t.Context()))
	return f.on(pgstore.NewSQL(pool), pool)
}

func sqlite(t *testing.T) fixture {
	f := fixture{T: t}
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "db"))
	f.ok(err)
	t.Cleanup(func() { _ = store.Close() })
	return f.on(store, store.DB())
}

func (f fixture) on(store idempotent.TxStore[*sql.Tx], pool *sql.DB) fixture {
	_, err := pool.ExecContext(f.Context(), "CREATE TABLE notes (text text)")
	f.ok(err)
	return fixture{f.T, store, sqlhandle.New(pool)}
}

func onEachStore(t *testing.T, test func(fixture)) {
	t.Run("postgres", func(t *testing.T) { test(postgres(t)) })
	t.Run("sqlite", func(t *testing.T) { test(sqlite(t)) })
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

func (f fixture) method(fn func(context.Context) error) testmethod.Method {
	return testmethod.Transactional(f, f.store, testmethod.Op{}, func(ctx context.Context, _ *sql.Tx) (string, error) { return "ok", fn(ctx) })
}

func (f fixture) wantNotes(want string) {
	f.Helper()
	var got string
	f.ok(f.db.QueryRowContext(f.Context(), "SELECT coalesce(string_agg(text, ' ' ORDER BY text), '') FROM notes").Scan(&got))
	if got != want {
		f.Errorf("the notes are %q, want %q", got, want)
	}
}

// writeInTx is how a repository uses a transaction of its own.
func (f fixture) writeInTx(ctx context.Context, o *sql.TxOptions, query string) error {
	tx, err := f.db.BeginTx(ctx, o)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, query, "tx"); err != nil {
		return err
	}
	return tx.Commit()
}

// writeEveryWay returns the errors of all the handle's methods.
func (f fixture) writeEveryWay(ctx context.Context) []error {
	_, execErr := f.db.ExecContext(ctx, insert, "exec")
	rows, queryErr := f.db.QueryContext(ctx, insert+" RETURNING text", "query")
	if queryErr == nil {
		rows.Next()
		queryErr = errors.Join(rows.Err(), rows.Close())
	}
	stmt, stmtErr := f.db.PrepareContext(ctx, insert)
	if stmtErr == nil {
		defer stmt.Close()
		_, stmtErr = stmt.ExecContext(ctx, "prepared")
	}
	return []error{execErr, queryErr, stmtErr, f.writeInTx(ctx, nil, insert), f.db.QueryRowContext(ctx, insert+" RETURNING text", "row").Scan(new(string))}
}

const everyWay = "exec prepared query row tx"

func TestWritesCommitWithTheCall(t *testing.T) {
	onEachStore(t, func(f fixture) {
		failure := errors.New("after the writes")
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
	})
}

func TestPoolServesOutsideACall(t *testing.T) {
	onEachStore(t, func(f fixture) {
		f.ok(errors.Join(f.writeEveryWay(f.Context())...))
		f.wantNotes(everyWay)
	})
}

func TestRollbackUndoesOnlyItsSavepoint(t *testing.T) {
	onEachStore(t, func(f fixture) {
		f.method(func(ctx context.Context) error {
			f.ok(f.writeInTx(ctx, nil, insert))
			f.refused(f.writeInTx(ctx, nil, "INSERT INTO missing VALUES ($1)"), "missing")
			tx, err := f.db.BeginTx(ctx, nil)
			f.ok(err)
			_, err = tx.ExecContext(ctx, insert, "undone")
			f.ok(errors.Join(err, tx.Rollback()))
			_, err = tx.ExecContext(ctx, insert, "late")
			f.refused(err, sql.ErrTxDone.Error())
			return nil
		}).Want("k", "ok")
		f.wantNotes("tx")
	})
}

func TestBeginTxKeepsItsOptionsOrFails(t *testing.T) {
	f := postgres(t)
	f.method(func(ctx context.Context) error {
		f.refused(f.writeInTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable}, insert), "asks for serializable")
		f.refused(f.writeInTx(ctx, &sql.TxOptions{ReadOnly: true}, insert), "read-only")
		return nil
	}).Want("k", "ok")
	f.wantNotes("")
	testmethod.Transactional(t, f.store, testmethod.Op{Isolation: sql.LevelSerializable}, func(ctx context.Context, _ *sql.Tx) (string, error) {
		return "ok", f.writeInTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead}, insert)
	}).Want("strict", "ok")
	f.wantNotes("tx")
}

func TestKeptContextAndAnotherDatabaseAreRefused(t *testing.T) {
	onEachStore(t, func(f fixture) {
		other := sqlite(f.T)
		var kept context.Context
		f.method(func(ctx context.Context) error {
			kept = context.WithoutCancel(ctx)
			for _, err := range other.writeEveryWay(ctx) {
				f.refused(err, "not from this handle's pool")
			}
			return nil
		}).Want("k", "ok")
		for _, err := range f.writeEveryWay(kept) {
			f.refused(err, "is over")
		}
		f.wantNotes("")
		other.wantNotes("")
	})
}
