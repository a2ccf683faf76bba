package pgstore_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/storage"
)

func inBatch(sql string) body {
	return func(ctx context.Context, tx pgx.Tx) error {
		var b pgx.Batch
		b.Queue("SELECT 1")
		b.Queue(sql)
		return tx.SendBatch(ctx, &b).Close()
	}
}

func TestEndingTheTransactionAsSQLIsRefused(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	for _, sql := range []string{
		"COMMIT", " end ", "commit and chain", "ROLLBACK", "abort", "ROLLBACK; SELECT to_json(1)", "PREPARE TRANSACTION 'a'",
		"-- why\n/* a /* b */ */Commit", "SELECT ';'; COMMIT; BEGIN", `SELECT E'\'', $a$'$a$;;END`, `SELECT '\'; COMMIT`,
		"CREATE PROCEDURE p() BEGIN ATOMIC END; COMMIT",
	} {
		for _, send := range []body{
			run(sql), inBatch(sql),
			func(ctx context.Context, tx pgx.Tx) error { return tx.QueryRow(ctx, sql).Scan() },
			func(ctx context.Context, tx pgx.Tx) error { _, err := tx.Prepare(ctx, "name", sql); return err },
		} {
			f.plain(func(ctx context.Context, tx pgx.Tx) error {
				if send(ctx, tx) == nil {
					t.Errorf("%q was sent", sql)
				}
				return nil
			}).Want("k", "internal")
		}
	}
	f.wantRows(0)
	harmless := []string{
		"SAVEPOINT a; ROLLBACK TO a; ROLLBACK WORK TO SAVEPOINT a", `SELECT '; commit', 1 AS "; end", $$; end$$, E'\'; end' -- ; end`,
		"DO $x$ BEGIN NULL; END $x$;", "SELECT CASE WHEN true THEN 1 END; /* ; commit */", "PREPARE mine AS SELECT",
		"CREATE FUNCTION one() RETURNS int BEGIN ATOMIC SELECT 1; END; SELECT one()",
	}
	for i, sql := range harmless {
		f.plain(run(sql)).Want(fmt.Sprint(i), "ok")
	}
	f.wantRows(len(harmless))
}

func TestBatchCannotBeginATransactionOfItsOwn(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	f.plain(func(ctx context.Context, tx pgx.Tx) error {
		var b pgx.Batch
		b.Queue("begin") // as Batch.BeginTx does
		return tx.SendBatch(ctx, &b).Close()
	}).Want("k", "internal")
	f.wantRows(0)
}

func TestCopyFromSourceCannotBlockOnItsTransaction(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	f.plain(func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.CopyFrom(ctx, pgx.Identifier{"effects"}, []string{"name"}, pgx.CopyFromSlice(2, func(int) ([]any, error) {
			if tx.Conn() == nil || write(context.WithoutCancel(ctx), tx, "row") == nil {
				t.Error("want the connection, and an error for the statement")
			}
			return []any{"row"}, nil
		}))
		return err
	}).Want("k", "ok")
	f.wantRows(3)
}

func TestPassingFaultIsSeenOnEveryPath(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	f.exec(`CREATE FUNCTION fail() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RAISE SQLSTATE '55P03'; END $$;
		CREATE TABLE locked (name text CHECK (fail()))`)
	for _, fail := range []body{
		inBatch("SELECT fail()"),
		func(ctx context.Context, tx pgx.Tx) error {
			return pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return run("SELECT fail()")(ctx, tx) })
		},
		func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.CopyFrom(ctx, pgx.Identifier{"locked"}, []string{"name"}, pgx.CopyFromRows([][]any{{"row"}}))
			return err
		},
		func(ctx context.Context, tx pgx.Tx) error {
			rows, err := tx.Conn().Query(ctx, "SELECT fail()")
			rows.Close()
			return err
		},
	} {
		f.plain(func(ctx context.Context, tx pgx.Tx) error { _ = fail(ctx, tx); return errTaken }).Want("k", "unavailable")
	}
	f.wantRows(0)
}

func TestOverdueMethodMayStillBeReadingRows(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.Postgres(t))
	f.method(testmethod.Op{Timeout: 500 * time.Millisecond}, func(ctx context.Context, tx pgx.Tx) error {
		rows, _ := tx.Query(context.WithoutCancel(ctx), "SELECT repeat('x', 10000) FROM generate_series(1, 10000)")
		defer rows.Close()
		for rows.Next() {
			time.Sleep(2 * time.Millisecond)
		}
		testserver.Eventually(t, "the connection to go back", func() bool { return f.pool.Stat().AcquiredConns() == 0 })
		return errTaken
	}).Want("k", "internal")
	f.wantRows(0)
}

func TestUsesOfTheHandleAreCounted(t *testing.T) {
	f, ctx := open(t, testserver.Postgres(t)), t.Context()
	tx, err := f.Begin(ctx, "", idempotent.TxOptions{Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	counter, _ := tx.(storage.CountingTx)
	before := counter.Statements()
	savepoint, err := tx.Handle().Begin(ctx)
	if err = errors.Join(err, write(ctx, savepoint, "row"), tx.Rollback(ctx)); before != 0 || counter.Statements() != 2 || err != nil {
		t.Fatalf("%d uses, then %d (%v); want 0, then 2", before, counter.Statements(), err)
	}
}
