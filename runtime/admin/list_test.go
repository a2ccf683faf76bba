package admin_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

func (f fixture) putOneOfEach() {
	f.put("a", "done", "pay", idempotent.StateCompleted)
	f.put("a", "Z|run", "pay", idempotent.StateProcessing)
	f.put("a", "lapsed", "pay", lapsed)
	f.put("a", "old", "pay", expired)
	f.put("a,1", "lost", "ship", idempotent.StateUnknown)
	f.put("*", "done", "ship", idempotent.StateFailed)
	f.put("b", "again", "ship", idempotent.StateRetryable)
}

func TestListFilters(t *testing.T) {
	onEveryStore(t, func(f fixture) {
		f.putOneOfEach()
		f.want(admin.Filter{}, "*:done a:Z|run a:done a:lapsed a,1:lost b:again ")
		f.want(in(idempotent.StateUnknown), "a:lapsed a,1:lost ")
		f.want(in(idempotent.StateProcessing), "a:Z|run ")
		f.want(in(idempotent.StateUnknown, idempotent.StateFailed), "*:done a:lapsed a,1:lost ")
		f.want(admin.Filter{Scope: "a"}, "a:Z|run a:done a:lapsed ")
		f.want(admin.Filter{Scope: "*"}, "*:done ")
		f.want(admin.Filter{Scope: "a", After: idempotent.ID{Scope: "a", Key: "done"}}, "a:lapsed ")
		f.want(admin.Filter{Operation: "ship"}, "*:done a,1:lost b:again ")
		f.want(admin.Filter{Key: "done"}, "*:done a:done ")
		f.want(admin.Filter{KeyDigest: idempotent.KeyDigest("lost")}, "a,1:lost ")
		f.want(admin.Filter{Label: "again"}, "b:again ")
		f.want(admin.Filter{OlderThan: time.Hour}, "")
		time.Sleep(5 * time.Millisecond)
		f.want(admin.Filter{OlderThan: time.Millisecond, Scope: "b"}, "b:again ")
		if f.keepsExpired {
			f.want(in(admin.Expired), "a:old ")
		}
	})
}

func TestListAndEraseCrossPages(t *testing.T) {
	onEveryStore(t, func(f fixture) {
		var want []string
		for i := range storage.PageSize + 50 {
			want = append(want, fmt.Sprintf("%04d", i))
			f.put("a", want[i], "pay", idempotent.StateUnknown)
		}
		for _, filter := range []admin.Filter{{}, in(idempotent.StateUnknown)} {
			if got := f.entries(filter); !slices.EqualFunc(got, want, func(e admin.Entry, key string) bool { return e.Key == key }) {
				f.Errorf("%+v lists %d records, or in the wrong order; want %d", filter, len(got), len(want))
			}
		}
		f.wantErased(admin.Erasure{Scope: "a", Unknown: true}, admin.Erased{Scope: "a", Deleted: len(want)})
		f.want(admin.Filter{}, "")
	})
}

func (f fixture) wantStats(q admin.CountQuery, want ...admin.Summary) {
	f.Helper()
	if got, err := admin.Stats(f.Context(), f.store, q); err != nil || !slices.Equal(got, want) {
		f.Errorf("%+v counts %+v (%v), want %+v", q, got, err, want)
	}
}

func TestStatsCountEachState(t *testing.T) {
	onEveryStore(t, func(f fixture) {
		f.putOneOfEach()
		pay := admin.Summary{Operation: "pay", Processing: 1, Unknown: 1, Completed: 1}
		if f.keepsExpired {
			pay.Expired = 1
		}
		f.wantStats(admin.CountQuery{StuckAfter: time.Hour}, pay, admin.Summary{Operation: "ship", Unknown: 1, Failed: 1, Retryable: 1})
		time.Sleep(5 * time.Millisecond)
		f.wantStats(admin.CountQuery{Unresolved: true, StuckAfter: time.Millisecond},
			admin.Summary{Operation: "pay", Processing: 1, Stuck: 1, Unknown: 1}, admin.Summary{Operation: "ship", Unknown: 1})
	})
}

func TestStatsByScopeCoverThePoolsPicked(t *testing.T) {
	pools := map[string]*pgxpool.Pool{"a": migratedPool(t), "b": migratedPool(t)}
	f := fixture{T: t, store: pgstore.ByScope(func(_ context.Context, scope string) (*pgxpool.Pool, error) { return pools[scope], nil })}
	f.put("a", "k", "pay", lapsed)
	f.put("b", "k", "pay", lapsed)
	f.wantStats(admin.CountQuery{}, admin.Summary{Operation: "pay", Unknown: 2})
	pools["b"].Close()
	f.wantStats(admin.CountQuery{}, admin.Summary{Operation: "pay", Unknown: 1})
	if _, err := admin.Erase(t.Context(), f.store, admin.Erasure{Scope: "a"}); err == nil || !strings.Contains(err.Error(), "each pool") {
		t.Errorf("erasing through ByScope gave %v", err)
	}
}

func TestRunningTransactionsAreListed(t *testing.T) {
	pool := migratedPool(t)
	store := pgstore.New(pool)
	own := must(pool.Begin(t.Context()))
	defer func() { check(t, own.Rollback(t.Context())) }()
	must(own.Exec(t.Context(), "SELECT pg_advisory_xact_lock(42)"))

	for _, level := range []sql.IsolationLevel{sql.LevelDefault, sql.LevelSerializable} {
		testmethod.Transactional(t, store, testmethod.Op{Isolation: level}, func(ctx context.Context, tx pgx.Tx) (string, error) {
			var pid int
			err := tx.QueryRow(ctx, "SELECT pg_backend_pid() FROM pg_sleep(0.05)").Scan(&pid)
			got := must(admin.Transactions(t.Context(), store))
			if len(got) != 1 || got[0].PID != pid || got[0].Age < 50*time.Millisecond || got[0].Client != "127.0.0.1" {
				t.Errorf("%v: got %+v, want only process %d", level, got, pid)
			}
			if _, err := admin.Show(t.Context(), store, idempotent.ID{Scope: "*", Key: level.String()}); !errors.Is(err, admin.ErrInTransaction) {
				t.Errorf("showing the key gave %v", err)
			}
			return "done", err
		}).Want(level.String(), "done")
	}
	if got := must(admin.Transactions(t.Context(), store)); len(got) != 0 {
		t.Errorf("after the calls, got %+v", got)
	}
}
