package pgstore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

const (
	callers = 48
	member  = "member-" // starts the keys that a wire looks for
	slowKey = "slow"    // its claims are delayed until its other callers have read that it is vacant
)

// A wire keeps the messages that name keys. It delays those with one key, so that
// other callers queue.
type wire struct {
	fixture
	mu       sync.Mutex
	messages [][]byte
	cutAt    string // in the next group that is to be cut
	cut      testserver.Fault
}

func openWire(t *testing.T, url string) *wire {
	proxy, url := testserver.ProxyURL(t, url)
	w := &wire{fixture: open(t, url)}
	proxy.Filter(func(sent []byte) (fault testserver.Fault) {
		keys := bytes.Count(sent, []byte(member))
		if keys == 1 && bytes.Contains(sent, []byte(slowKey)) && bytes.Contains(sent, []byte("processing")) {
			time.Sleep(300 * time.Millisecond)
		} else if keys == 1 {
			time.Sleep(30 * time.Millisecond)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if keys > 0 {
			w.messages = append(w.messages, bytes.Clone(sent))
		}
		if keys > 2 && bytes.Contains(sent, []byte(w.cutAt)) {
			fault, w.cut = w.cut, testserver.Pass
		}
		return fault
	})
	return w
}

// count returns how many messages had text, and how many of those were groups. A lone
// statement may name its key twice.
func (w *wire) count(text string) (all, groups int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range w.messages {
		if bytes.Contains(m, []byte(text)) {
			if all++; bytes.Count(m, []byte(member)) > 2 {
				groups++
			}
		}
	}
	return all, groups
}

func (w *wire) wantGrouped(text string) {
	w.t.Helper()
	if _, groups := w.count(text); groups == 0 {
		w.t.Fatalf("no group had %q", text)
	}
}

func (w *wire) forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.messages = nil
}

func newWrite(key string, state storage.State, expect int64) storage.Write {
	return storage.Write{ID: storage.ID{Key: member + key}, Expect: expect, TTL: time.Hour,
		Record: storage.Record{State: state, Revision: 1 + rand.Int64N(1<<62), Owner: 1, Hash: []byte{1}, Body: []byte(key)}}
}

func (f fixture) mustSwap(w storage.Write) int64 {
	if view, ok, err := f.Swap(f.t.Context(), w); !ok || view.Revision() != w.Record.Revision {
		f.t.Errorf("%s: %+v, %v, %v", w.ID.Key, view, ok, err)
	}
	return w.Record.Revision
}

// hold runs sql in a transaction that stays open.
func (f fixture) hold(sql string) pgx.Tx {
	f.t.Helper()
	tx, err := f.pool.Begin(f.t.Context())
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	if _, err := tx.Exec(f.t.Context(), sql); err != nil {
		f.t.Fatal(err)
	}
	return tx
}

// lifeCycle claims, completes and reads a key for each caller, one stage at a time.
func (f fixture) lifeCycle(prefix string) {
	var revisions sync.Map
	parallel(callers, func(key string) { revisions.Store(key, f.mustSwap(newWrite(prefix+key, storage.StateProcessing, 0))) })
	parallel(callers, func(key string) {
		stored, _ := revisions.Load(key)
		revision, _ := stored.(int64)
		f.mustSwap(newWrite(prefix+key, storage.StateCompleted, revision))
	})
	parallel(callers, func(key string) {
		view, err := f.Get(f.t.Context(), storage.ID{Key: member + prefix + key})
		if r := view.Record; r == nil || r.State != storage.StateCompleted || string(r.Body) != prefix+key || r.Detail != nil {
			f.t.Errorf("%s: %+v, %v", key, r, err)
		}
	})
}

// eachSetup runs test in each query mode, and behind PgBouncer.
func eachSetup(t *testing.T, test func(t *testing.T, url string)) {
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			test(t, testserver.Postgres(t)+"&default_query_exec_mode="+mode)
		})
	}
	t.Run("PgBouncer", func(t *testing.T) {
		t.Parallel()
		test(t, testserver.PgBouncer(t, testserver.Postgres(t))+"&default_query_exec_mode=cache_describe")
	})
}

const partition = `ALTER TABLE idempotency_records RENAME TO model;
	CREATE TABLE idempotency_records (LIKE model INCLUDING ALL) PARTITION BY HASH (scope, key);
	CREATE TABLE part0 PARTITION OF idempotency_records FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE part1 PARTITION OF idempotency_records FOR VALUES WITH (MODULUS 2, REMAINDER 1)`

func TestGroupsTakeFewCommits(t *testing.T) {
	few := func(w *wire, table string) {
		w.lifeCycle("")
		w.wantGrouped("processing")
		w.wantGrouped("completed")
		trips, _ := w.count("")
		if commits := w.number("SELECT count(DISTINCT xmin::text) FROM " + table); commits == 0 || commits > callers/2 || trips > 3*callers/2 {
			w.t.Errorf("%d completing commits and %d round trips for %d callers", commits, trips, callers)
		}
	}
	eachSetup(t, func(t *testing.T, url string) { few(openWire(t, url), "idempotency_records") })
	t.Run("serializable by default", func(t *testing.T) {
		few(openWire(t, testserver.Postgres(t)+"&default_transaction_isolation=serializable"), "idempotency_records")
	})
	t.Run("partitioned", func(t *testing.T) {
		w := openWire(t, testserver.Postgres(t))
		w.exec(partition)
		few(w, "idempotency_records")
	})
	t.Run("WithSchema", func(t *testing.T) {
		w := openWire(t, testserver.Postgres(t))
		w.exec("DROP TABLE idempotency_records")
		w.Store = pgstore.New(w.pool, pgstore.WithSchema("it's"))
		if err := w.Migrate(t.Context()); err != nil {
			t.Fatal(err)
		}
		few(w, `"it's".idempotency_records`)
	})
}

func TestGroupWithOneKeyManyTimes(t *testing.T) {
	w := openWire(t, testserver.Postgres(t))
	var revision int64
	for _, state := range []storage.State{storage.StateProcessing, storage.StateCompleted} {
		var winners, seen sync.Map
		parallel(callers, func(string) {
			view, ok, err := w.Swap(t.Context(), newWrite(slowKey, state, revision))
			if err != nil {
				t.Error(err)
			} else if ok {
				winners.Store(view.Revision(), nil)
			}
		})
		w.wantGrouped(string(state))
		n := 0
		for winner := range winners.Range {
			revision, _ = winner.(int64)
			n++
		}
		if n != 1 {
			t.Fatalf("%d writes won", n)
		}
		w.forget()
		parallel(callers, func(string) {
			view, err := w.Get(t.Context(), storage.ID{Key: member + slowKey})
			if _, shared := seen.LoadOrStore(view.Record, nil); shared || view.Revision() != revision {
				t.Errorf("%+v, %v; shared with another reader: %v", view, err, shared)
			}
		})
		w.wantGrouped("")
	}
}

func TestGroupOutlivesABadRow(t *testing.T) {
	eachSetup(t, func(t *testing.T, url string) {
		w := openWire(t, url)
		for _, try := range []func(key string) error{
			func(key string) error {
				_, ok, err := w.Swap(t.Context(), newWrite(key, storage.StateCompleted, 0))
				if err == nil && !ok {
					t.Errorf("%q was refused", key)
				}
				return err
			},
			func(key string) error {
				_, err := w.Get(t.Context(), storage.ID{Key: member + key})
				return err
			},
		} {
			w.forget()
			parallel(24, func(key string) {
				bad := key[3]%4 == 0
				if bad {
					key += "\xff"
				}
				if err := try(key); (err != nil) != bad {
					t.Errorf("%q: %v", key, err)
				}
			})
			w.wantGrouped("")
		}
	})
}

func TestGroupDoesNotWaitForALockedRow(t *testing.T) {
	w := openWire(t, testserver.Postgres(t))
	parallel(callers, func(key string) { w.mustSwap(newWrite(key, storage.StateProcessing, 0)) })
	w.exec("UPDATE idempotency_records SET revision = 1")
	holder := w.hold("SELECT FROM idempotency_records WHERE key LIKE '%002_' AND key < 'member-0023' FOR UPDATE")
	var done atomic.Int64
	var all sync.WaitGroup
	all.Go(func() {
		parallel(callers, func(key string) {
			w.mustSwap(newWrite(key, storage.StateCompleted, 1))
			done.Add(1)
		})
	})
	testserver.Eventually(t, "all but the three locked rows", func() bool { return done.Load() == callers-3 })
	_ = holder.Rollback(t.Context())
	all.Wait()
	w.wantGrouped("completed")
}

func TestGroupLeavesALargeRecordOut(t *testing.T) {
	w := openWire(t, testserver.Postgres(t))
	parallel(callers, func(key string) {
		write := newWrite(key, storage.StateCompleted, 0)
		if key[3] == '5' {
			write.Record.Body = bytes.Repeat([]byte("large"), 4<<10)
		}
		w.mustSwap(write)
	})
	w.wantGrouped("completed")
	if n := w.number(`SELECT count(*) FROM idempotency_records a JOIN idempotency_records b ON a.xmin = b.xmin WHERE length(a.body) > 99`); n != 5 {
		t.Errorf("the commits of 5 large records had %d rows", n)
	}
}

func TestGroupCutAroundItsCommit(t *testing.T) {
	for _, state := range []string{"processing", "completed"} {
		for _, fault := range []testserver.Fault{testserver.CutBefore, testserver.CutAfter} {
			t.Run(fmt.Sprint(state, fault), func(t *testing.T) {
				t.Parallel()
				w := openWire(t, testserver.Postgres(t))
				w.mu.Lock()
				w.cutAt, w.cut = state, fault
				w.mu.Unlock()
				var runs atomic.Int64
				m := w.leased(&runs)
				parallel(callers, func(key string) { m.Want(member+key, "ok") })
				w.wantGrouped(state)
				parallel(callers, func(key string) { m.Want(member+key, "ok again") })
				if n := w.number("SELECT count(*) FROM idempotency_records WHERE state = 'completed'"); n != callers || runs.Load() != callers {
					t.Errorf("%d completed records and %d runs for %d keys", n, runs.Load(), callers)
				}
			})
		}
	}
}

func TestGroupDropsTheClaimOfACallerWhoLeft(t *testing.T) {
	w := openWire(t, testserver.Postgres(t)+"&pool_max_conns=1")
	holder := w.hold("SELECT")
	var patient sync.WaitGroup
	patient.Go(func() {
		parallel(callers, func(key string) { w.mustSwap(newWrite(key, storage.StateProcessing, 0)) })
	})
	brief, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	parallel(callers, func(key string) {
		if _, _, err := w.Swap(brief, newWrite("left"+key, storage.StateProcessing, 0)); !errors.Is(err, storage.ErrNotSent) {
			t.Errorf("%s: %v", key, err)
		}
	})
	_ = holder.Rollback(t.Context())
	patient.Wait()
	w.wantGrouped("processing")
	if n := w.number("SELECT count(*) FROM idempotency_records"); n != callers {
		t.Errorf("%d claims, want %d", n, callers)
	}
}

func TestGroupWhoseWaitForTheStandbyIsCancelled(t *testing.T) {
	t.Parallel()
	primary, standby := testserver.StartSyncPostgres(t, "synchronous_commit=local", "client_min_messages=error")
	url := primary.Database(t)
	w, operator := openWire(t, url), connect(t, url)
	standby.Crash()
	for _, expect := range []int64{0, 1} {
		var done atomic.Bool
		w.forget()
		go func() {
			defer done.Store(true)
			parallel(callers, func(key string) {
				if _, ok, err := w.Swap(t.Context(), newWrite(key, storage.StateProcessing, expect)); ok || err == nil || errors.Is(err, storage.ErrNotSent) {
					t.Errorf("%s: %v, %v", key, ok, err)
				}
			})
		}()
		testserver.Eventually(t, "the answers", func() bool {
			operator.exec("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
			return done.Load()
		})
		w.wantGrouped("processing")
		operator.exec("UPDATE idempotency_records SET revision = 1")
	}
}

func TestGroupPlansMadeOnAnEmptyTableUseThePrimaryKey(t *testing.T) {
	w := openWire(t, testserver.Postgres(t)+"&pool_max_conns=1&plan_cache_mode=force_generic_plan")
	w.exec("ALTER TABLE idempotency_records SET (autovacuum_enabled = off); ANALYZE idempotency_records")
	parallel(8, func(key string) { _, _, _ = w.Swap(t.Context(), newWrite(key, storage.StateCompleted, 1)) })
	w.lifeCycle("")
	w.exec(`INSERT INTO idempotency_records SELECT now(), now(), now(), 1, 1, 0, '', i, '', 'completed', '', '' FROM generate_series(1, 5000) i`)
	for name, arguments := range map[string]int{"GetGroup": 2, "UpdateGroup": 15} {
		var statement, plan string
		err := w.pool.QueryRow(t.Context(), "SELECT name FROM pg_prepared_statements p WHERE to_jsonb(p)->>'generic_plans' IS DISTINCT FROM '0' AND statement LIKE $1", "-- name: "+name+"%").Scan(&statement)
		if err == nil {
			explain := fmt.Sprintf("EXPLAIN (FORMAT YAML) EXECUTE %s('{}'%s)", statement, strings.Repeat(", '{}'", arguments-1))
			err = w.pool.QueryRow(t.Context(), explain, pgx.QueryExecModeSimpleProtocol).Scan(&plan)
		}
		if err != nil || strings.Contains(plan, "Seq Scan") || !strings.Contains(plan, "idempotency_records_pkey") || strings.Contains(plan, "JIT") {
			t.Errorf("%s: %v\n%s", name, err, plan)
		}
	}
}

func TestHookedPoolSharesNothing(t *testing.T) {
	w := openWire(t, testserver.Postgres(t)+"&pool_max_conns=16")
	config := w.pool.Config()
	config.PrepareConn = func(context.Context, *pgx.Conn) (bool, error) { return true, nil }
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	hooked := fixture{pgstore.New(pool), t, pool}
	hooked.lifeCycle("hooked")
	if all, groups := w.count(""); all < 3*callers || groups != 0 {
		t.Errorf("%d messages, of which %d were groups", all, groups)
	}
	if _, next := hooked.handOver("a", "b", nil); next != nil {
		t.Error("the connection was handed over")
	}
	w.lifeCycle("plain")
	w.wantGrouped("")
}
