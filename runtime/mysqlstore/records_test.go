package mysqlstore_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/storage"
)

var revisions atomic.Int64

func writeOf(id storage.ID, state storage.State, ttl time.Duration) storage.Write {
	return storage.Write{ID: id, TTL: ttl, Record: storage.Record{State: state, Operation: "op", Hash: []byte{1}, Revision: revisions.Add(1), Owner: 7}}
}

func (f *fixture) put(w storage.Write) storage.View {
	f.Helper()
	view, ok, err := f.store.Swap(f.Context(), w)
	if err != nil || !ok {
		f.Fatalf("%q was not written: %v", w.ID, err)
	}
	return view
}

func TestAnyBytesAreAKeyUnderAnyDSN(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	long := strings.Repeat("s", 1023)
	ids := []storage.ID{{Scope: long + "b", Key: "a"}, {Scope: long + "a", Key: strings.Repeat("z", 255)}}
	for _, text := range []string{"e", "E", "é", "e ", "e\x00", "\xff", "\xbf'", `\`, "?", "';--"} {
		ids = append(ids, storage.ID{Scope: text, Key: "k"}, storage.ID{Scope: "s", Key: text})
	}
	gbk := connect(t, f.dsn+"?charset=gbk&sql_mode=%27%27&time_zone=%27%2B13:00%27")
	for _, id := range ids {
		gbk.put(writeOf(id, storage.StateUnknown, time.Hour))
	}
	slices.SortFunc(ids, admin.Compare)
	for _, unresolved := range []bool{false, true} {
		var got []storage.ID
		for item, err := range f.store.Scan(t.Context(), admin.Query{Unresolved: unresolved}) {
			f.must(err)
			e := admin.NewEntry(item.ID, item.View)
			if time.Since(e.UpdatedAt).Abs() > 10*time.Minute || e.Age.Abs() > 10*time.Minute {
				t.Errorf("written at %v, %v ago", e.UpdatedAt, e.Age)
			}
			got = append(got, e.ID())
		}
		if !slices.Equal(got, ids) {
			t.Errorf("got %.20q\nwant %.20q", got, ids)
		}
	}
	for i, id := range ids {
		if id.Scope == "s" {
			f.wantCommitted(gbk.store, storage.ID{Scope: "\xfe" + id.Key, Key: id.Key}, bytes.Repeat([]byte{0xff, 0, '\'', byte(i)}, 4000))
		}
	}
	_, _, err := gbk.store.Swap(t.Context(), writeOf(storage.ID{Scope: "s", Key: strings.Repeat("k", 256)}, storage.StateUnknown, time.Hour))
	f.wantError(err, "a key may have 255 bytes")
}

// wantCommitted stores body in a transaction on store, and reads it back.
func (f *fixture) wantCommitted(store storage.TxStore[*sql.Tx], id storage.ID, body []byte) {
	tx, _, err := store.Claim(f.Context(), writeOf(id, storage.StateProcessing, time.Minute), storage.TxOptions{Timeout: time.Minute})
	f.must(err)
	w := writeOf(id, storage.StateCompleted, time.Hour)
	w.Record.Body = body
	f.must(tx.Commit(f.Context(), &w))
	if view, err := f.store.Get(f.Context(), id); err != nil || view.Revision() != w.Record.Revision || !bytes.Equal(view.Record.Body, body) || view.Record.Detail != nil {
		f.Errorf("%q came back changed: %v", id, err)
	}
}

// scanOnly hides that a store can count.
type scanOnly struct{ admin.Store }

func TestCountsAgreeWithAScan(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	for _, state := range []storage.State{storage.StateProcessing, storage.StateQueued, storage.StateUnknown, storage.StateRetryable, storage.StateCompleted, storage.StateFailed} {
		for _, ttl := range []time.Duration{-time.Second, time.Hour, storage.Forever} {
			for _, detail := range []string{"", `{"v":2,"steps":{"s":{"value":1}},"request":true,"attempts":2}`, `{"steps":{"s":{"value":{"request":true}}}}`} {
				w := writeOf(storage.ID{Scope: "s", Key: fmt.Sprint(state, ttl, detail)}, state, ttl)
				w.Record.Detail = []byte(detail)
				f.put(w)
			}
		}
	}
	for _, q := range []admin.CountQuery{{}, {Unresolved: true, StuckAfter: time.Microsecond}} {
		counted, err := admin.Stats(t.Context(), f.store, q)
		f.must(err)
		scanned, err := admin.Stats(t.Context(), scanOnly{f.store}, q)
		f.must(err)
		if counted[0].BacklogSeconds, scanned[0].BacklogSeconds = 0, 0; !slices.Equal(counted, scanned) || counted[0].Resuming == 0 {
			t.Errorf("counted %+v\nscanned %+v", counted, scanned)
		}
	}
}

// together calls fn n times at once.
func together(n int, fn func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { fn(i) })
	}
	wg.Wait()
}

func TestScanAndDeleteCrossPages(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	const n = 1100
	together(n, func(i int) {
		f.put(writeOf(storage.ID{Scope: fmt.Sprint(i % 7), Key: fmt.Sprint(i)}, storage.StateUnknown, time.Hour))
	})
	var entries []storage.Item
	for _, unresolved := range []bool{false, true} {
		entries = nil
		for e, err := range f.store.Scan(t.Context(), admin.Query{Unresolved: unresolved}) {
			f.must(err)
			entries = append(entries, e)
		}
		if len(entries) != n {
			t.Fatalf("scanned %d", len(entries))
		}
	}
	entries[0].View.Record.Revision = -1
	if deleted, err := f.store.Delete(t.Context(), entries); deleted != n-1 || err != nil || f.text("SELECT count(*) FROM idempotency_records") != "1" {
		t.Errorf("deleted %d, %v", deleted, err)
	}
}

func TestSmallPoolsServeManyCallers(t *testing.T) {
	t.Parallel()
	for size := 1; size <= 3; size++ {
		f := open(t, testserver.MySQL(t))
		f.db.SetMaxOpenConns(size)
		methods := []testmethod.Method{f.method(testmethod.Op{}, succeed), f.leased(), f.stepped(succeed)}
		for _, want := range []string{"done", "done again"} {
			together(30, func(i int) { methods[i%3].Want(fmt.Sprint(i), want) })
		}
		f.wantRows(30)
	}
}

// waitForRestored returns once the store keeps no session for its next caller.
func (f *fixture) waitForRestored() {
	testserver.Eventually(f.T, "the sessions to go back", func() bool { return f.store.Kept() == 0 })
}

func TestLeaseIsRenewedOnAnExhaustedPool(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	f.db.SetMaxOpenConns(3)
	id := storage.ID{Scope: "s", Key: "k"}
	claim := f.put(writeOf(id, storage.StateProcessing, time.Minute))
	f.waitForRestored()
	f.exec("KILL " + f.text("SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"))
	_, err := f.store.Renew(t.Context(), id, 7, time.Minute) // which replaces the dead spare
	f.must(err)
	for range 2 {
		conn, err := f.db.Conn(t.Context())
		f.must(err)
		t.Cleanup(func() { _ = conn.Close() })
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	together(8, func(int) {
		if renewed, err := f.store.Renew(ctx, id, 7, time.Minute); !renewed {
			t.Errorf("the lease was not renewed: %v", err)
		}
	})
	finish := writeOf(id, storage.StateCompleted, time.Hour)
	finish.Expect = claim.Revision()
	if _, finished, err := f.store.Swap(ctx, finish); !finished {
		t.Fatalf("the lease was not finished: %v", err)
	}
}

func TestSpareConnectionGoesBackAfterTheLease(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	f.put(writeOf(storage.ID{Scope: "s", Key: "k"}, storage.StateProcessing, 50*time.Millisecond))
	testserver.Eventually(t, "the pool to be whole", func() bool { return f.db.Stats().InUse == 0 })
}

func TestClaimIsNotLeftUncommittedOnAStraySession(t *testing.T) {
	t.Parallel()
	f := open(t, testserver.MySQL(t))
	f.db.SetMaxOpenConns(1)
	observer := connect(t, f.dsn)
	m := testmethod.Leased(t, f.store, testmethod.Op{}, func(context.Context) (string, error) {
		return observer.text("SELECT count(*) FROM idempotency_records WHERE state = 'processing'"), nil
	})
	m.Want("before", "1")
	f.exec("SET autocommit = 0")
	testserver.Eventually(t, "the store to notice", func() bool {
		got, _ := m.Try(t.Context(), "after")
		if got != "1" && got != "unavailable" {
			t.Fatalf("the method saw %q committed claims", got)
		}
		return got == "1"
	})
}

// A wire keeps the statements that a store sends, apart from its checks of the server.
type wire struct {
	*fixture
	prepares atomic.Int64
	mu       sync.Mutex
	sent     []string
}

// openWire delays each write by delay, so that other callers queue behind it.
func openWire(t *testing.T, delay time.Duration) *wire {
	proxy, dsn := testserver.ProxyDSN(t, testserver.MySQL(t))
	w := &wire{fixture: open(t, dsn)}
	_, err := w.store.Get(t.Context(), storage.ID{})
	w.must(err)
	proxy.Filter(func(sent []byte) testserver.Fault {
		const query, prepare, execute = 0x03, 0x16, 0x17
		if len(sent) > 4 && sent[4] == prepare {
			w.prepares.Add(1)
		}
		if len(sent) < 5 || sent[4] != query && sent[4] != execute || bytes.Contains(sent, []byte("SHOW VARIABLES")) || bytes.Contains(sent, []byte("DATABASE()")) {
			return testserver.Pass
		}
		verb, _, _ := strings.Cut(string(sent[5:]), " ")
		if sent[4] == execute {
			verb = "EXECUTE"
		} else if verb == "INSERT" || verb == "UPDATE" {
			time.Sleep(delay)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.sent = append(w.sent, verb)
		return testserver.Pass
	})
	return w
}

func (w *wire) take() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	sent := strings.Join(w.sent, " ")
	w.sent = nil
	return strings.ReplaceAll(sent, "--", "SELECT") // sqlc's queries start with their names
}

func TestRoundTrips(t *testing.T) {
	t.Parallel()
	w := openWire(t, 0)
	tx := testmethod.Transactional(t, w.store, testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) (string, error) {
		_, err := tx.ExecContext(ctx, addRow)
		return "done", err
	})
	leased := testmethod.Leased(t, w.store, testmethod.Op{}, func(context.Context) (string, error) { return "done", nil })
	for want, m := range map[[2]string]testmethod.Method{{"EXECUTE INSERT EXECUTE COMMIT", "SELECT"}: tx, {"INSERT UPDATE", "SELECT"}: leased} {
		// Now and then a call also sets a session up, or meets one that is being restored.
		testserver.Eventually(t, fmt.Sprint("a first call and a replay that send ", want), func() bool {
			var got [2]string
			for range 3 { // one after another, so that the session is kept
				key := rand.Text()
				m.Want(key, "done")
				got[0] = w.take()
				m.Want(key, "done again")
				got[1] = w.take()
			}
			return got == want
		})
	}
}

func TestLeasedCallersShareCommits(t *testing.T) {
	t.Parallel()
	w := openWire(t, 30*time.Millisecond)
	const callers = 64
	var runs atomic.Int64
	m := testmethod.Leased(t, w.store, testmethod.Op{}, func(context.Context) (string, error) { runs.Add(1); return "done", nil })
	together(callers, func(i int) { m.Want(fmt.Sprint(i), "done") })
	if sent := w.take(); len(strings.Fields(sent)) > callers || runs.Load() != callers {
		t.Errorf("%d runs sent %s", runs.Load(), sent)
	}
}

func TestLockedRowLosesNoResultOfItsGroup(t *testing.T) {
	t.Parallel()
	w := openWire(t, 30*time.Millisecond)
	const callers = 24
	other, proceed := connect(t, w.dsn), make(chan struct{})
	var runs, answers atomic.Int64
	m := testmethod.Leased(t, w.store, testmethod.Op{}, func(context.Context) (string, error) { runs.Add(1); <-proceed; return "done", nil })
	var wg sync.WaitGroup
	wg.Go(func() { together(callers, func(i int) { m.Want(fmt.Sprint(i), "done"); answers.Add(1) }) })
	testserver.Eventually(t, "every claim", func() bool { return runs.Load() == callers })
	operator, err := other.db.BeginTx(t.Context(), nil)
	w.must(err)
	for _, key := range []string{"3", "12", "20"} { // more than can go alone
		_, err = operator.ExecContext(t.Context(), "UPDATE idempotency_records SET label = 'seen' WHERE scope = '*' AND `key` = ?", key)
		w.must(err)
	}
	if close(proceed); isMariaDB(t) {
		testserver.Eventually(t, "the other results", func() bool {
			return other.text("SELECT count(*) FROM idempotency_records WHERE state = 'completed'") == fmt.Sprint(callers-3)
		})
	} else {
		testserver.Eventually(t, "every caller to stop waiting", func() bool { return answers.Load() >= callers-3 })
	}
	w.must(operator.Rollback())
	wg.Wait()
	for i := range callers {
		testserver.Eventually(t, "a replay", func() bool { got, _ := m.Try(t.Context(), fmt.Sprint(i)); return got == "done again" })
	}
	if runs.Load() != callers {
		t.Errorf("%d runs", runs.Load())
	}
}

func TestGroupTellsEachMemberItsOwnOutcome(t *testing.T) {
	t.Parallel()
	w := openWire(t, 30*time.Millisecond)
	other, end := connect(t, w.dsn), w.hold("held")
	const n = 40
	idOf := func(i int) storage.ID { return storage.ID{Scope: "*", Key: fmt.Sprint(i)} }
	stored := make([]int64, n)
	together(n/4, func(i int) { stored[4*i] = other.put(writeOf(idOf(4*i), storage.StateCompleted, time.Hour)).Revision() })
	for round := range 2 { // inserts, and then updates
		together(n+1, func(i int) {
			write := writeOf(idOf(i), storage.StateCompleted, time.Hour)
			write.Record.Body = fmt.Appendf(nil, "%d %d", round, i)
			switch {
			case i == n:
				write.ID.Key = "held"
			case round == 1 && i%4 == 0:
				write.Expect = -stored[i]
			case round == 1:
				write.Expect = stored[i]
			}
			view, ok, err := w.store.Swap(t.Context(), write)
			read, readErr := other.store.Get(t.Context(), write.ID)
			if err = errors.Join(err, readErr); err != nil || ok != (i%4 != 0) || view.Revision() != read.Revision() || view.Locked != (i == n) {
				t.Errorf("round %d, key %d: applied: %v, %v; %+v", round, i, ok, err, view)
			} else if ok {
				if stored[i] = view.Revision(); !bytes.Equal(read.Record.Body, write.Record.Body) || !read.Record.ExpiresAt.Equal(view.Record.ExpiresAt) {
					t.Errorf("round %d: wrote %+v, read %+v", round, view.Record, read.Record)
				}
			}
		})
	}
	end(nil)
}

func TestLostReplyOfAGroupHasOneEffectEach(t *testing.T) {
	t.Parallel()
	proxy, dsn := testserver.ProxyDSN(t, testserver.MySQL(t))
	f := open(t, dsn)
	var cuts atomic.Int64
	proxy.Filter(func(sent []byte) testserver.Fault {
		if members := bytes.Count(sent, []byte("IS_FREE_LOCK")); members == 1 {
			time.Sleep(30 * time.Millisecond)
		} else if members > 1 && cuts.Add(1) == 1 {
			return testserver.CutAfter
		}
		return testserver.Pass
	})
	m := f.leased()
	together(48, func(i int) { m.Want(fmt.Sprint(i), "done") })
	if f.wantRows(48); cuts.Load() == 0 {
		t.Error("no group was sent")
	}
}

func TestRetriesShareReadsAndGetTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	w := openWire(t, 30*time.Millisecond)
	const callers = 64
	var runs atomic.Int64
	m := testmethod.Transactional(t, w.store, testmethod.Op{}, func(ctx context.Context, _ *sql.Tx) (string, error) {
		runs.Add(1)
		return idempotent.DownstreamKey(ctx, "answer"), nil
	})
	var answers [callers]string
	together(callers, func(i int) { answers[i], _ = m.Try(t.Context(), fmt.Sprint(i)) })
	w.take()
	together(callers, func(i int) { m.Want(fmt.Sprint(i), answers[i]+" again") })
	// The sessions of the first calls may still be on their way back to the pool.
	sent := strings.NewReplacer("SET", "", "ROLLBACK", "").Replace(w.take())
	if len(strings.Fields(sent)) > callers/2 || runs.Load() != callers {
		t.Errorf("%d runs, and the retries sent %s", runs.Load(), sent)
	}
}
