package pgstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestLookingForWorkDoesNotFailALongSnapshot(t *testing.T) {
	for setting, level := range map[string]sql.IsolationLevel{"": sql.LevelRepeatableRead, "&default_transaction_isolation=serializable": sql.LevelDefault} {
		f := open(t, testserver.Postgres(t)+setting)
		var runs atomic.Int64
		const lease = 250 * time.Millisecond
		m := testmethod.Transactional(t, f.Store, testmethod.Op{Background: background.New, Async: true, Isolation: level}, func(ctx context.Context, tx pgx.Tx) (string, error) {
			runs.Add(1)
			_, err := tx.Exec(ctx, "SELECT pg_sleep($1)", (4 * lease).Seconds())
			return "done", err
		}, idempotent.WithLease(lease))
		if err := m.Start(); err != nil {
			t.Fatal(err)
		}
		testserver.Eventually(t, "an answer or a second run", func() bool {
			_, err := m.Try(t.Context(), "k")
			return err == nil || runs.Load() > 1
		})
		if runs.Load() != 1 {
			t.Errorf("%v%s: it ran %d times", level, setting, runs.Load())
		}
	}
}

func TestSilentDatabaseDelaysNoOtherAndListedOnesAreResumed(t *testing.T) {
	type job struct{ Tenant string }
	pools := map[string]*pgxpool.Pool{}
	for _, tenant := range []string{"silent", "busy", "absent"} {
		pools[tenant] = open(t, testserver.Postgres(t)).pool
	}
	var done atomic.Int64
	start := func(opts ...idempotent.Option) *gen.Method[job, job] {
		store := pgstore.ByScope(func(_ context.Context, scope string) (*pgxpool.Pool, error) { return pools[scope], nil },
			pgstore.WithPools(func(context.Context) ([]*pgxpool.Pool, error) {
				return []*pgxpool.Pool{pools["silent"], pools["absent"]}, nil
			}))
		w := gen.NewWrapper(store, append(opts, idempotent.WithStoreTimeout(time.Hour), idempotent.WithLogger(slog.New(slog.DiscardHandler)))...)
		op := gen.Operation[job, job]{Background: background.New, Async: true, Scopes: []gen.Scope{{Name: "tenant", Field: "Tenant"}}}
		m := gen.Leased(w, op, func(_ context.Context, j job) (job, error) { done.Add(1); return j, nil })
		if err := w.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = w.Shutdown(context.Background()) })
		return m
	}
	send := func(m *gen.Method[job, job], tenant string) {
		for i := range 20 {
			if _, err := m.Call(t.Context(), fmt.Sprint(i), job{tenant}); !errors.Is(err, idempotent.ErrInProgress) {
				t.Fatal(err)
			}
		}
	}
	send(start(idempotent.WithWorkers(0)), "absent")
	tx, err := pools["silent"].Begin(t.Context())
	if err == nil {
		defer func() { _ = tx.Rollback(t.Context()) }()
		_, err = tx.Exec(t.Context(), "LOCK TABLE idempotency_records")
	}
	if err != nil {
		t.Fatal(err)
	}
	send(start(), "busy")
	testserver.Eventually(t, "the other tenants' jobs to run", func() bool { return done.Load() == 40 })
}
