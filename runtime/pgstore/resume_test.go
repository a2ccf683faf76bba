package pgstore_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

var duePay = storage.DueQuery{Operations: []string{"pay"}, Limit: 16, Reserve: time.Hour}

func (f fixture) fill(n int, operation string, state storage.State, expiry string) {
	f.t.Helper()
	_, err := f.pool.Exec(f.t.Context(), `
		INSERT INTO idempotency_records (scope, key, operation, state, request_hash, revision, owner, label, status, created_at, updated_at, expires_at)
		SELECT 's', md5(random()::text), $2, $3, '', 1, 1, '', 200, now(), now(), now() + $4::text::interval - n * interval '1 ms' FROM generate_series(1, $1) n`,
		n, operation, string(state), expiry)
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) number(query string) (n int) {
	f.t.Helper()
	if err := f.pool.QueryRow(f.t.Context(), query).Scan(&n); err != nil {
		f.t.Fatal(err)
	}
	return n
}

// rowsRead counts what fn reads from the table. The pool must have one connection.
func (f fixture) rowsRead(fn func()) int {
	read := func() int {
		f.exec("SELECT pg_stat_force_next_flush()")
		return f.number("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'idempotency_records'")
	}
	before := read()
	fn()
	return read() - before
}

func TestDueReadsOnlyWhatItReturns(t *testing.T) {
	for _, plans := range []string{"force_generic_plan", "force_custom_plan"} {
		f := open(t, testserver.Postgres(t)+"&pool_max_conns=1&plan_cache_mode="+plans)
		f.exec("ALTER TABLE idempotency_records SET (autovacuum_enabled = false)")
		look := func(want, mostRead int) {
			t.Helper()
			read := f.rowsRead(func() {
				if due, err := f.Due(t.Context(), duePay); len(due) != want || err != nil {
					t.Fatalf("%d are due, %v; want %d", len(due), err, want)
				}
				if n, err := f.Queued(t.Context(), duePay.Operations, 16); n != want || err != nil {
					t.Fatalf("%d are queued, %v; want %d", n, err, want)
				}
			})
			if read > mostRead {
				t.Errorf("%s: read %d rows to find %d", plans, read, want)
			}
		}
		look(0, 0) // which makes the plans while the table is empty
		f.fill(10_000, "pay", storage.StateCompleted, "-1 hour")
		f.fill(10_000, "other", storage.StateUnknown, "250 years")
		look(0, 10)
		f.fill(16, "pay", storage.StateQueued, "0")
		look(16, 100)
		f.exec("DELETE FROM idempotency_records WHERE state = 'queued'")
		f.exec("ANALYZE idempotency_records")
		look(0, 10)
		f.fill(5_000, "pay", storage.StateQueued, "0")
		f.fill(5_000, "pay", storage.StateProcessing, "0")
		look(16, 100)
		f.exec("ANALYZE idempotency_records")
		look(16, 100)
	}
}

func TestIdleDueWritesNothing(t *testing.T) {
	f := open(t, testserver.StartPostgres(t, "autovacuum=off").Database(t))
	f.fill(10, "other", storage.StateUnknown, "0")
	const nextTransaction = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
	before := f.number(nextTransaction)
	if due, err := f.Due(t.Context(), duePay); len(due) > 0 || err != nil || f.number(nextTransaction) != before {
		t.Errorf("found %v, %v, and used %d transaction IDs", due, err, f.number(nextTransaction)-before)
	}
}

func TestDueWaitsForNoStandbyAndNoLockedRow(t *testing.T) {
	primary, standby := testserver.StartSyncPostgres(t)
	f := open(t, primary.Database(t))
	f.fill(3, "pay", storage.StateQueued, "0")
	tx, err := f.pool.Begin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = tx.Rollback(t.Context()) }()
	if _, err := tx.Exec(t.Context(), "SELECT FROM idempotency_records LIMIT 1 FOR UPDATE"); err != nil {
		t.Fatal(err)
	}
	standby.Crash()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if due, err := f.Due(ctx, duePay); len(due) != 2 || err != nil || ctx.Err() != nil {
		t.Errorf("%d are due, %v; want 2", len(due), err)
	}
}

func TestByScopeFindsDueRecordsInEachPoolThatAnswers(t *testing.T) {
	tenants := map[string]fixture{}
	store := pgstore.ByScope(func(_ context.Context, scope string) (*pgxpool.Pool, error) { return tenants[scope].pool, nil })
	for _, name := range []string{"a", "b", "broken"} {
		tenants[name] = open(t, testserver.Postgres(t))
		tenants[name].fill(10, "pay", storage.StateQueued, "0")
		store.Capacity(t.Context(), name)
	}
	tenants["broken"].exec("DROP TABLE idempotency_records")
	if n, err := store.Queued(t.Context(), duePay.Operations, 100); n != 20 || err != nil {
		t.Errorf("%d are queued, %v; want 20", n, err)
	}
	first, _ := store.Due(t.Context(), duePay)
	if rest, err := store.Due(t.Context(), duePay); len(first) != 16 || len(rest) != 4 || err == nil {
		t.Errorf("found %d and then %d, %v; want 16, 4 and the fault", len(first), len(rest), err)
	}
}
