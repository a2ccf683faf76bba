package pgstore_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/tracelog"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/storage"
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
	m.Want("counts from one again", "ok")
	f.wantRows(2)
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

// claimThree returns a transaction that holds the keys a, b and c, and a record for each.
func claimThree[TX any](t *testing.T, store storage.BatchStore[TX], scope string) (storage.BatchTx[TX], []storage.Write) {
	t.Helper()
	var claims, records []storage.Write
	for _, key := range []string{"a", "b", "c"} {
		w := storage.Write{ID: storage.ID{Scope: scope, Key: key}, TTL: time.Hour}
		w.Record = storage.Record{State: storage.StateProcessing, Revision: 1, Hash: []byte{1}}
		claims = append(claims, w)
		w.Record.State, w.Record.Revision = storage.StateCompleted, 2
		records = append(records, w)
	}
	tx, _, err := store.ClaimAll(t.Context(), claims, storage.TxOptions{Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	return tx, records
}

func TestSeveralKeysTakeOneRoundTripEachWay(t *testing.T) {
	proxy, url := testserver.ProxyURL(t, testserver.Postgres(t))
	f := open(t, url+"&pool_max_conns=1")
	for range 20 { // the first rounds prepare, and one after a pause pings or reads the settings
		before := proxy.RoundTrips()
		tx, records := claimThree(t, f.Store, time.Now().String())
		if err := tx.CommitAll(t.Context(), records); err != nil {
			t.Fatal(err)
		}
		if proxy.RoundTrips()-before == 2 {
			return
		}
	}
	t.Fatal("claiming and committing never took two round trips")
}

func TestOneChangedRecordStopsTheWholeCommit(t *testing.T) {
	f, ctx := openSQL(t, testserver.Postgres(t)), t.Context()
	tx, records := claimThree(t, f.Store, "pgx")
	if _, ok, err := f.Swap(ctx, records[1]); !ok || write(ctx, tx.Handle(), "row") != nil || tx.CommitAll(ctx, records) == nil {
		t.Fatalf("want the rival to win: %v, %v", ok, err)
	}
	sqlTx, records := claimThree(t, f.store, "sql")
	if _, ok, err := f.Swap(ctx, records[1]); !ok || writeSQL(ctx, sqlTx.Handle(), "row") != nil || sqlTx.CommitAll(ctx, records) == nil {
		t.Fatalf("want the rival to win: %v, %v", ok, err)
	}
	var n int
	if err := f.pool.QueryRow(ctx, "SELECT count(*) FROM idempotency_records").Scan(&n); n != 2 {
		t.Fatalf("%d records (%v), want only the rivals'", n, err)
	}
	f.wantRows(0)
}

func TestKeysOfTwoScopesAreRefused(t *testing.T) {
	claims := []storage.Write{{ID: storage.ID{Scope: "a"}}, {ID: storage.ID{Scope: "b"}}}
	if tx, _, err := open(t, testserver.Postgres(t)).ClaimAll(t.Context(), claims, storage.TxOptions{}); tx != nil || !strings.Contains(err.Error(), "one scope") {
		t.Fatal(tx, err)
	}
}
