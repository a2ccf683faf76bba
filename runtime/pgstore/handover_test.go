package pgstore_test

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

var aMinute = storage.TxOptions{Timeout: time.Minute}

// handOver writes a row under the key first, calls meanwhile, and commits with a claim of second.
func (f fixture) handOver(first, second string, meanwhile func()) (old pgx.Tx, next storage.Handover[pgx.Tx]) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 20*time.Second)
	defer cancel()
	tx, _, err := f.Claim(ctx, newWrite(first, storage.StateProcessing, 0), aMinute)
	if err != nil || write(ctx, tx.Handle(), "row") != nil {
		f.t.Fatal(err)
	}
	if meanwhile != nil {
		meanwhile()
	}
	next, err = f.CommitAndClaim(ctx, tx, new(newWrite(first, storage.StateCompleted, 0)), newWrite(second, storage.StateProcessing, 0), aMinute)
	if err != nil {
		f.t.Fatal(err)
	}
	return tx.Handle(), next
}

func handsOver(url string) bool { return !strings.Contains(url, "simple_protocol") }

func (f fixture) wantAllReleased() {
	f.t.Helper()
	testserver.Eventually(f.t, "the connections to go back", func() bool { return f.pool.Stat().AcquiredConns() == 0 })
}

// wantTwoTrips calls m until a round of queued callers shows the handover's saving.
func wantTwoTrips(f fixture, proxy *testserver.Proxy, m testmethod.Method) {
	const n = 16
	rounds := 0
	testserver.Eventually(f.t, "two round trips a request", func() bool {
		rounds++
		before := proxy.RoundTrips()
		parallel(n, func(key string) { m.Want(strconv.Itoa(rounds)+"-"+key, "ok") })
		return proxy.RoundTrips()-before <= 2*n+2
	})
	f.wantRows(n * rounds)
	f.wantAllReleased()
}

func TestHandoverTakesTwoRoundTrips(t *testing.T) {
	proxy, url := testserver.ProxyURL(t, testserver.Postgres(t))
	f := open(t, url+"&pool_max_conns=1")
	m := f.plain(succeed)
	wantTwoTrips(f, proxy, m)

	// It comes back after a run of retries that the store had not seen.
	f.exec("TRUNCATE effects, idempotency_records")
	parallel(20, func(key string) { m.Want(key, "ok") })
	f.Store = pgstore.New(f.pool)
	m = f.plain(succeed)
	parallel(20, func(key string) { m.Want(key, "ok again") })
	f.exec("TRUNCATE effects")
	wantTwoTrips(f, proxy, m)
}

func TestHandoverKeepsTheTransactionsApart(t *testing.T) {
	eachSetup(t, func(t *testing.T, url string) {
		f, ctx := open(t, url), t.Context()
		old, next := f.handOver("a", "b", nil)
		if (next != nil) != handsOver(url) {
			t.Fatalf("handed over: %v", next != nil)
		}
		if f.wantRows(1); next == nil {
			return
		}
		tx, view, err := next(ctx)
		if err != nil || !view.Free() || write(ctx, tx.Handle(), "row") != nil {
			t.Fatal(view, err)
		}
		if err := write(ctx, old, "row"); !errors.Is(err, pgx.ErrTxClosed) || old.Conn() != nil {
			t.Errorf("the old handle works: %v", err)
		}
		if view, err := f.Get(ctx, storage.ID{Key: member + "b"}); !view.Locked {
			t.Errorf("the successor has no lock: %v", err)
		}
		if err := tx.Rollback(ctx); err != nil {
			t.Error(err)
		}
		f.wantRows(1)
		f.wantAllReleased()
	})
}

func TestHandoverToAKeyThatIsTaken(t *testing.T) {
	url := testserver.Postgres(t)
	f, elsewhere := open(t, url+"&pool_max_conns=1"), connect(t, url)
	elsewhere.mustSwap(newWrite("done", storage.StateCompleted, 0))
	rival, _, err := elsewhere.Claim(t.Context(), newWrite("locked", storage.StateProcessing, 0), aMinute)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = rival.Rollback(t.Context()) }()
	for _, key := range []string{"done", "locked"} {
		_, next := f.handOver("before "+key, key, nil)
		if next == nil {
			t.Fatal("no handover")
		}
		if tx, view, err := next(t.Context()); tx != nil || err != nil || view.Locked != (key == "locked") || view.Vacant() != view.Locked {
			t.Fatalf("%s: %v, %+v, %v", key, tx, view, err)
		}
	}
	if f.wantRows(2); f.pool.Stat().NewConnsCount() != 1 {
		t.Error("the connection was released in a transaction")
	}
}

func TestHandoverThatFailsLeavesTheCommitAlone(t *testing.T) {
	eachSetup(t, func(t *testing.T, url string) {
		w := openWire(t, url)
		if _, next := w.handOver("a", "not UTF-8 \xff", nil); next != nil {
			t.Fatal("the bad key was claimed")
		}
		w.wantRows(1)

		var alter sync.WaitGroup
		release := make(chan struct{})
		_, next := w.handOver("b", "behind", func() {
			alter.Go(func() {
				tx := w.hold("ALTER TABLE idempotency_records ADD extra int")
				<-release
				_ = tx.Rollback(t.Context())
			})
			testserver.Eventually(t, "ALTER TABLE to queue", func() bool {
				return w.number("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'") == 1
			})
		})
		close(release)
		alter.Wait()
		if sent, _ := w.count("behind"); (sent == 1) != handsOver(url) || next != nil {
			t.Fatalf("the claim was sent %d times, and succeeded: %v", sent, next != nil)
		}
		w.wantRows(2)
		w.wantAllReleased()
	})
}

func TestHandoverDoesNotWaitForALockedPartition(t *testing.T) {
	w := openWire(t, testserver.Postgres(t))
	w.exec(partition)
	if _, next := w.handOver("a", "b", nil); next == nil {
		t.Fatal("no handover")
	} else if tx, _, err := next(t.Context()); err != nil || tx.Rollback(t.Context()) != nil {
		t.Fatal(err)
	}
	const inFirst = "satisfies_hash_partition('idempotency_records'::regclass, 2, 0, ''::text, '" + member + "' || i)"
	first := strconv.Itoa(w.number("SELECT min(i) FROM generate_series(1, 99) i WHERE " + inFirst))
	second := strconv.Itoa(w.number("SELECT min(i) FROM generate_series(1, 99) i WHERE NOT " + inFirst))
	if _, next := w.handOver(first, second, func() { w.hold("LOCK part1") }); next != nil {
		t.Fatal("the key was claimed in a locked partition")
	}
	w.wantRows(2)
}

func TestHandoverDoesNotTieAnUnkeyedCommitToTheTable(t *testing.T) {
	f := open(t, testserver.Postgres(t))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	tx, err := f.Begin(ctx, "", aMinute)
	if err != nil || write(ctx, tx.Handle(), "row") != nil {
		t.Fatal(err)
	}
	f.hold("LOCK idempotency_records")
	if next, err := f.CommitAndClaim(ctx, tx, nil, newWrite("k", storage.StateProcessing, 0), aMinute); next != nil || err != nil {
		t.Fatal(err)
	}
	f.wantRows(1)
}

func TestHandoverToACallerWhoLeaves(t *testing.T) {
	proxy, url := testserver.ProxyURL(t, testserver.Postgres(t))
	f := open(t, url+"&pool_max_conns=1")
	m, rounds := f.plain(succeed), 0
	testserver.Eventually(t, "a handover", func() bool {
		rounds++
		first, second := "first"+strconv.Itoa(rounds), "second"+strconv.Itoa(rounds)
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		proxy.Filter(func(sent []byte) testserver.Fault {
			if bytes.Contains(sent, []byte(first)) && bytes.Contains(sent, []byte(second)) {
				leave()
			}
			return testserver.Pass
		})
		var successor sync.WaitGroup
		var got string
		var nested testmethod.Method
		nested = testmethod.Transactional(t, f.Store, testmethod.Op{}, func(inner context.Context, tx pgx.Tx) (string, error) {
			if inner.Value(firstCall{}) != nil {
				successor.Go(func() { got, _ = nested.Try(ctx, second) })
				time.Sleep(30 * time.Millisecond)
			}
			return "ok", write(inner, tx, "row")
		})
		if got, err := nested.Try(context.WithValue(t.Context(), firstCall{}, true), first); got != "ok" {
			t.Fatal(got, err)
		}
		if successor.Wait(); ctx.Err() == nil {
			return false
		}
		if got == "ok" {
			t.Error("the method ran for a caller who had left")
		}
		m.Want(second, "ok")
		return true
	})
	f.wantRows(2 * rounds)
	f.wantAllReleased()
}

type firstCall struct{}

func TestHandoverGivesThePoolsOtherUsersATurn(t *testing.T) {
	for work, most := range map[time.Duration]int64{0: 17, 300 * time.Millisecond: 2} {
		f := open(t, testserver.Postgres(t)+"&pool_max_conns=1")
		var runs, before atomic.Int64
		var other sync.WaitGroup
		m := f.plain(func(context.Context, pgx.Tx) error {
			if runs.Add(1) == 1 {
				other.Go(func() {
					_ = f.pool.AcquireFunc(t.Context(), func(*pgxpool.Conn) error { before.Store(runs.Load()); return nil })
				})
				time.Sleep(200 * time.Millisecond)
			} else if before.Load() == 0 {
				time.Sleep(work)
			}
			return nil
		})
		parallel(callers, func(key string) { m.Want(key, "ok") })
		if other.Wait(); before.Load() < 2 || before.Load() > most {
			t.Errorf("%d calls of %v went first, want 2 to %d", before.Load(), work, most)
		}
		f.wantRows(callers)
	}
}
