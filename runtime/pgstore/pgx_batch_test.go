package pgstore_test

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/tracelog"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestTracerSeesTheStoresStatements(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	var traced strings.Builder
	log := tracelog.LoggerFunc(func(_ context.Context, _ tracelog.LogLevel, _ string, data map[string]any) {
		sql, _ := data["sql"].(string)
		traced.WriteString(sql)
	})
	config := f.pool.Config()
	config.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
		c.Tracer = &tracelog.TraceLog{Logger: log, LogLevel: tracelog.LogLevelInfo}
		return nil
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	m := fixture{pgstore.New(pool), t, pool}.plain(succeed)
	m.Want("prepares", "ok")
	traced.Reset()
	m.Want("k", "ok")
	for _, want := range []string{"BEGIN", "name: Enter", "INSERT INTO effects", "name: Finish", "COMMIT"} {
		if !strings.Contains(traced.String(), want) {
			t.Errorf("the tracer did not see %q", want)
		}
	}
}

func TestStaleStatementsCostOneRequest(t *testing.T) {
	for _, spoil := range []string{"DEALLOCATE ALL", "ALTER TABLE idempotency_records ALTER label TYPE varchar"} {
		f := open(t, testserver.Postgres(t)+"&pool_max_conns=1")
		m := f.plain(succeed)
		m.Want("k", "ok")
		m.Want("k", "ok again")
		f.exec(spoil)
		m.Want("k", "unavailable")
		m.Want("k", "ok again")
		m.Want("other", "ok")
		f.wantRows(2)
	}
}

func TestForgottenStatementsCostOneRequest(t *testing.T) {
	f := open(t, testserver.Postgres(t)+"&pool_max_conns=1")
	m := f.plain(succeed)
	m.Want("k", "ok")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := f.pool.AcquireFunc(t.Context(), func(c *pgxpool.Conn) error { return c.Conn().DeallocateAll(cancelled) }); err == nil {
		t.Fatal("the server forgot them too")
	}
	m.Want("other", "unavailable")
	m.Want("other", "ok")
	f.wantRows(2)
}

func TestServicesOwnCommandsAreNotPrepared(t *testing.T) {
	f := open(t, testserver.Postgres(t)+"&pool_max_conns=1")
	f.plain(succeed).Want("k", "ok")
	for _, sql := range []string{"DISCARD ALL", "COMMIT", "commit", "BEGIN"} {
		f.exec(sql)
	}
}

func TestSavepointNamesAreBounded(t *testing.T) {
	f := open(t, testserver.Postgres(t)+"&pool_max_conns=1")
	m := f.plain(func(ctx context.Context, tx pgx.Tx) error {
		return pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "ROLLBACK TO sp_1")
			return err
		})
	})
	m.Want("first", "ok")
	f.plain(func(ctx context.Context, tx pgx.Tx) (err error) {
		for i := 0; i < 100 && err == nil; i++ {
			_, err = tx.Begin(ctx)
		}
		return err
	}).Want("many", "ok")
	m.Want("counts from one again", "ok")
	f.wantRows(3)
}

func TestLargeObjectsWorkInEachTransaction(t *testing.T) {
	f := open(t, testserver.Postgres(t)+"&pool_max_conns=1")
	create := func(end error) body {
		return func(ctx context.Context, tx pgx.Tx) error {
			objects := tx.LargeObjects()
			if _, err := objects.Create(ctx, 0); err != nil {
				return err
			}
			return end
		}
	}
	f.plain(create(nil)).Want("a", "ok")
	f.plain(create(errTaken)).Want("b", "taken")
	f.plain(create(nil)).Want("c", "ok")
	var n int
	if err := f.pool.QueryRow(t.Context(), "SELECT count(*) FROM pg_largeobject_metadata").Scan(&n); n != 2 {
		t.Fatalf("%d objects (%v), want 2", n, err)
	}
}

func TestAnotherStoreFindsEachKindOfRecord(t *testing.T) {
	f := open(t, testserver.Postgres(t)+"&pool_max_conns=3")
	elsewhere := func(key, want string) { fixture{pgstore.New(f.pool), t, f.pool}.plain(succeed).Want(key, want) }
	f.plain(func(context.Context, pgx.Tx) error {
		elsewhere("k", "in-progress")
		return nil
	}).Want("k", "ok")
	elsewhere("k", "ok again")
	f.exec("UPDATE idempotency_records SET expires_at = now()")
	elsewhere("k", "ok")
	f.wantRows(2)
	if n := f.pool.Stat().NewConnsCount(); n != 2 {
		t.Fatalf("%d connections were made: one was released in a transaction", n)
	}
}
