package pgstore_test

import (
	"bytes"
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// leased returns a method that counts its runs in n.
func (f fixture) leased(n *atomic.Int64) testmethod.Method {
	return testmethod.Leased(f.t, f.Store, testmethod.Op{}, func(context.Context) (string, error) {
		n.Add(1)
		return "ok", nil
	})
}

func TestConnectionCutAroundTheCommit(t *testing.T) {
	proxy, url := testserver.ProxyURL(t, testserver.Postgres(t))
	f := open(t, url)
	m := f.plain(succeed)

	proxy.Once("completed\x00\x00", testserver.CutAfter) // the state, as a bound value
	m.Want("after", "ok")
	m.Want("after", "ok again")
	f.wantRows(1)

	proxy.Once("completed\x00\x00", testserver.CutBefore)
	if got, err := m.Try(t.Context(), "before"); got != "unavailable" {
		t.Fatalf("got %q, %v", got, err)
	}
	f.wantRows(1)
	testserver.Eventually(t, "the retry to run", func() bool {
		got, _ := m.Try(t.Context(), "before")
		return got == "ok"
	})
	f.wantRows(2)
}

func TestLostLeaseRepliesAreRecognised(t *testing.T) {
	proxy, url := testserver.ProxyURL(t, testserver.Postgres(t))
	var runs atomic.Int64
	m := open(t, url).leased(&runs)
	for _, state := range []string{"processing", "completed"} {
		var cut atomic.Bool
		proxy.Filter(func(sent []byte) testserver.Fault {
			if bytes.Contains(sent, []byte(state+"\x00\x00")) && !cut.Swap(true) {
				return testserver.CutAfter
			}
			return testserver.Pass
		})
		m.Want(state[:1], "ok")
		m.Want(state[:1], "ok again")
		if !cut.Load() {
			t.Fatalf("the %s write was never seen", state)
		}
	}
	if runs.Load() != 2 {
		t.Fatalf("%d runs for 2 keys", runs.Load())
	}
}

func TestClaimsSurviveACrashWithSynchronousCommitOff(t *testing.T) {
	t.Parallel()
	server := testserver.StartPostgres(t, "synchronous_commit=off", "wal_writer_delay=10s")
	url := server.Database(t)
	f := open(t, url)
	var runs atomic.Int64
	m, inTx := f.leased(&runs), f.plain(succeed)
	for i := range 200 {
		m.Want(strconv.Itoa(i), "ok")
	}

	server.Crash()
	m.Want("down", "unavailable")
	inTx.Want("down", "unavailable")

	server.Start(t)
	f = connect(t, url)
	m = f.leased(&runs)
	for i := range 200 {
		m.Want(strconv.Itoa(i), "ok again")
	}
	if f.wantRows(0); runs.Load() != 200 {
		t.Fatalf("%d runs for 200 keys", runs.Load())
	}
}

func TestLeaseOutlivesAnExhaustedPool(t *testing.T) {
	t.Parallel()
	url := testserver.Postgres(t)
	f, elsewhere := open(t, url+"&pool_max_conns=1"), connect(t, url).leased(new(atomic.Int64))
	release := func() {}
	defer func() { release() }()
	testmethod.Leased(t, f.Store, testmethod.Op{}, func(ctx context.Context) (string, error) {
		conn, err := f.pool.Acquire(ctx)
		if err != nil {
			return "", err
		}
		release = conn.Release
		time.Sleep(7 * time.Second)
		elsewhere.Want("k", "in-progress")
		return "ok", context.Cause(ctx)
	}, idempotent.WithLease(3*time.Second)).Want("k", "ok")
	elsewhere.Want("k", "ok again")
}

func TestFastClockCannotTakeALease(t *testing.T) {
	url := testserver.Postgres(t)
	testmethod.FastClockCannotTakeALease(t, func(t *testing.T) idempotent.Store { return open(t, url).Store })
}

func TestThousandWaitersHoldNoConnection(t *testing.T) {
	url := testserver.Postgres(t) + "&pool_max_conns=4"
	here, elsewhere := open(t, url), connect(t, url)
	op := testmethod.Op{Wait: time.Minute, Timeout: time.Minute}
	var arrived atomic.Int64
	waiting := elsewhere.method(op, succeed, idempotent.WithAuthorizer(func(context.Context, idempotent.Access) error {
		arrived.Add(1)
		return nil
	}))
	var waiters sync.WaitGroup
	var local testmethod.Method
	local = here.method(op, func(context.Context, pgx.Tx) error {
		for range 1000 {
			waiters.Go(func() { waiting.Want("slow", "ok again") })
			waiters.Go(func() { local.Want("slow", "ok again") })
		}
		testserver.Eventually(t, "the duplicates to arrive", func() bool { return arrived.Load() == 1000 })
		for i := range 20 {
			waiting.Want("other"+strconv.Itoa(i), "ok")
			here.plain(succeed).Want("another"+strconv.Itoa(i), "ok")
		}
		return nil
	})
	local.Want("slow", "ok")
	waiters.Wait()
	here.wantRows(41)
}
