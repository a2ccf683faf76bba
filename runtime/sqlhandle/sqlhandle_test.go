package sqlhandle_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/sqlhandle"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

type fixture struct {
	*testing.T
	store  idempotent.TxStore[*sql.Tx]
	db     *sqlhandle.DB
	insert string // adds the note that is its argument
}

func (f fixture) open(driver, dsn string) *sql.DB {
	pool, err := sql.Open(driver, dsn)
	f.ok(err)
	f.Cleanup(func() { _ = pool.Close() })
	return pool
}

// postgres gives the store the pool, and mariaDB gives it the handle.
func postgres(t *testing.T) fixture {
	f := fixture{T: t}
	pool := f.open("pgx", testserver.Postgres(t))
	return f.on(pgstore.NewSQL(pool), sqlhandle.New(pool), "$1")
}

func openSQL(t *testing.T) fixture {
	f := fixture{T: t}
	pool, err := pgxpool.New(t.Context(), testserver.Postgres(t)+"&pool_max_conns=4")
	f.ok(err)
	t.Cleanup(pool.Close)
	store := pgstore.OpenSQL(pool)
	return f.on(store, store.DB(), "$1")
}

func mariaDB(t *testing.T) fixture {
	f := fixture{T: t}
	db := sqlhandle.New(f.open("mysql", testserver.MySQL(t)))
	return f.on(mysqlstore.New(db), db, "?")
}

func sqlite(t *testing.T) fixture {
	f := fixture{T: t}
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "db"))
	f.ok(err)
	t.Cleanup(func() { _ = store.Close() })
	return f.on(store, sqlhandle.New(store.DB()), "?")
}

func (f fixture) on(store interface {
	idempotent.TxStore[*sql.Tx]
	Migrate(context.Context) error
}, db *sql.DB, mark string,
) fixture {
	f = fixture{f.T, store, db, "INSERT INTO notes VALUES (" + mark + ")"}
	f.ok(store.Migrate(f.Context()))
	f.exec("CREATE TABLE notes (text text)")
	return f
}

func (f fixture) exec(statements ...string) {
	f.Helper()
	for _, statement := range statements {
		_, err := f.db.ExecContext(f.Context(), statement)
		f.ok(err)
	}
}

func onEachStore(t *testing.T, test func(fixture)) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) fixture{"NewSQL": postgres, "OpenSQL": openSQL, "MariaDB": mariaDB, "SQLite": sqlite} {
		t.Run(name, func(t *testing.T) { test(open(t)) })
	}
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

func (f fixture) notes(ctx context.Context) (notes []string) {
	rows, err := f.db.QueryContext(ctx, "SELECT text FROM notes ORDER BY text")
	f.ok(err)
	defer rows.Close()
	for rows.Next() {
		var note string
		f.ok(rows.Scan(&note))
		notes = append(notes, note)
	}
	f.ok(rows.Err())
	return notes
}

func (f fixture) wantNotes(want string) {
	if f.Helper(); strings.Join(f.notes(f.Context()), " ") != want {
		f.Errorf("the notes are %q, want %q", f.notes(f.Context()), want)
	}
}

func (f fixture) write(ctx context.Context, note string) error {
	_, err := f.db.ExecContext(ctx, f.insert, note)
	return err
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
	_, execErr := f.db.ExecContext(ctx, f.insert, "exec")
	rows, queryErr := f.db.QueryContext(ctx, f.insert, "query")
	if queryErr == nil {
		rows.Next()
		queryErr = errors.Join(rows.Err(), rows.Close())
	}
	stmt, stmtErr := f.db.PrepareContext(ctx, f.insert)
	if stmtErr == nil {
		defer stmt.Close()
		_, stmtErr = stmt.ExecContext(ctx, "prepared")
	}
	rowErr := f.db.QueryRowContext(ctx, f.insert, "row").Scan()
	if errors.Is(rowErr, sql.ErrNoRows) {
		rowErr = nil
	}
	return []error{execErr, queryErr, stmtErr, f.writeInTx(ctx, nil, f.insert), rowErr}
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
			f.ok(f.writeInTx(ctx, nil, f.insert))
			f.refused(f.writeInTx(ctx, nil, strings.Replace(f.insert, "notes", "missing", 1)), "missing")
			tx, err := f.db.BeginTx(ctx, nil)
			f.ok(err)
			_, err = tx.ExecContext(ctx, f.insert, "undone")
			f.ok(errors.Join(err, tx.Rollback()))
			_, err = tx.ExecContext(ctx, f.insert, "late")
			f.refused(err, sql.ErrTxDone.Error())
			return nil
		}).Want("k", "ok")
		f.wantNotes("tx")
	})
}

func TestBeginTxKeepsItsOptionsOrFails(t *testing.T) {
	t.Parallel()
	f := postgres(t)
	f.method(func(ctx context.Context) error {
		f.refused(f.writeInTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable}, f.insert), "asks for serializable")
		f.refused(f.writeInTx(ctx, &sql.TxOptions{ReadOnly: true}, f.insert), "read-only")
		return f.write(ctx, "later")
	}).Want("k", "ok")
	f.wantNotes("later")
	testmethod.Transactional(t, f.store, testmethod.Op{Isolation: sql.LevelSerializable}, func(ctx context.Context, _ *sql.Tx) (string, error) {
		return "ok", f.writeInTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead}, f.insert)
	}).Want("strict", "ok")
	f.wantNotes("later tx")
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
