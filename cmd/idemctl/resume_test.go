package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestOutageIsSettledByCause(t *testing.T) {
	sh := sqliteShell(t)
	var cause error
	m := testmethod.Leased(t, sh.store(), testmethod.Op{Name: "pay"}, func(context.Context) (string, error) { return "", cause }, idempotent.WithSealing(make([]byte, 32)))
	for i := range 30 {
		if cause = fmt.Errorf("order %d: dial tcp 10.0.0.7:%d: connection refused", 190+i, 40000+i); i == 7 {
			cause = errors.New("order 7: timeout after 30.001s\x1b[2J")
		}
		m.Want(fmt.Sprint("k", i), unknown)
	}
	refused := idempotent.KeyDigest("order <n>: dial tcp <address>: connection refused")
	release := settleArgs("--cause", refused, "--as", "release", "--yes")
	sh.ok("causes").says("- 30 pay unknown 1", "(sealed)", sealingVariable).omits("refused")
	sh.ok("show", "*", "k7").says("last error sealed").omits("timeout")
	sh.fails(release...).says("no unknown record matches", sealingVariable)
	sh.fails("list", "--cause", "refused").says("--cause needs the 12 hexadecimal digits")

	sh.env[sealingVariable] = strings.Repeat("00", 32)
	sh.ok("causes").says(refused+" 29 pay unknown 1", " 1 pay unknown 1", "timeout after <duration>").omits("\x1b")
	sh.ok("list", "--cause", refused).says("* k8", refused).omits("k7")
	sh.ok(release...).says("Settled 29 of 29 records")
	sh.ok("list").says("* k7").omits("k8")
	sh.ok("show", "*", "k7").says("attempts 1", "timeout after 30.001s").omits("\x1b")
	sh.fails("resume", "*", "k7").says("skipped 1: its request is not stored")
	sh.fails("resume", "*", "k8").says("the record is retryable; only one that is")
}

// worker starts a method that fails as often as it is told, and returns its count of runs.
func (sh *shell) worker(op testmethod.Op, failures int64, opts ...idempotent.Option) *atomic.Int64 {
	runs := new(atomic.Int64)
	m := testmethod.Leased(sh.T, sh.store(), op, func(context.Context) (string, error) {
		if runs.Add(1) <= failures {
			return "", errors.New("the line went dead")
		}
		return "paid", nil
	}, append(opts, idempotent.WithLease(2*time.Second), idempotent.WithMaxResumes(1))...)
	sh.check(m.Start())
	_, _ = m.Try(sh.Context(), "k")
	return runs
}

func (sh *shell) await(state string) {
	testserver.Eventually(sh.T, state, func() bool { return sh.ok("list", "--state", state).out != "" })
}

func TestResumeRunsAHeldRequest(t *testing.T) {
	sh := sqliteShell(t)
	runs := sh.worker(testmethod.Op{Name: "pay", Background: background.New, Resume: true}, 2)
	sh.await("unknown")
	sh.ok("show", "*", "k", "--content").says("attempts 2", "last error the line went dead", "request {}").omits("body")
	sh.fails("resume").says("choose the records in one way")
	sh.ok("resume", "--all", "--dry-run").says("1 of 1 record would be made due")
	sh.ok("list").says("pay unknown")
	sh.ok("resume", "--operation", "pay").says("Made 1 of 1 record due")
	if sh.await("completed"); runs.Load() != 3 {
		t.Errorf("%d runs, want 3", runs.Load())
	}
}

func TestRequestThatItsPolicyHoldsRunsOnlyWhenReleased(t *testing.T) {
	for _, op := range []testmethod.Op{{Background: background.New, Async: true}, {Background: background.New, Resume: true, TTL: time.Millisecond}} {
		sh := sqliteShell(t)
		runs := sh.worker(op, 1)
		sh.await("unknown")
		sh.fails("resume", "--all", "--dry-run").says("0 of 1 record would")
		sh.fails("resume", "*", "k").says("Made 0 of 1", "skipped 1:", "release it")
		if sh.await("unknown"); runs.Load() != 1 {
			t.Fatalf("%d runs before the release", runs.Load())
		}
		sh.ok(settleArgs("*", "k", "--as", "release", "--yes")...)
		testserver.Eventually(t, "the second run", func() bool { return runs.Load() == 2 })
	}
}

func TestQueuedRequestIsUnresolved(t *testing.T) {
	sh := sqliteShell(t)
	sh.worker(testmethod.Op{Name: "pay", Background: background.New, Async: true}, 0, idempotent.WithWorkers(0))
	sh.ok("list").says("pay queued")
	sh.ok("stats", "--unresolved").says("QUEUED RESUMING OLDEST", "pay 0 0 0 0 1 0 ")
	sh.ok("show", "*", "k").says("next attempt", "request stored").omits("retention")
	sh.fails("erase", "*", "--yes").says("kept 1 record in the queue")
	cancel := settleArgs("--all", "--as", "failed", "--status", "410", "--yes")
	sh.fails(cancel...).says("no unknown record matches")
	sh.ok(append(cancel, "--backlog")...).says("pay failed")
}

func TestLongErrorsThatEndDifferentlyAreDifferentCauses(t *testing.T) {
	sh := sqliteShell(t)
	var cause error
	m := testmethod.Leased(t, sh.store(), testmethod.Op{Name: "pay"}, func(context.Context) (string, error) { return "", cause })
	for i, end := range []string{"connection refused", "i/o timeout"} {
		cause = fmt.Errorf("Post \"https://pay.test/charges?note=%s\": %s", strings.Repeat("é", 400), end)
		m.Want(fmt.Sprint("k", i), unknown)
	}
	sh.ok("causes").says("https://pay.test/charges", "connection refused", "i/o timeout").omits(`\x`, "\uFFFD")
}

func TestBacklogIsSettledThoughTheServiceHasFinishedSome(t *testing.T) {
	sh := sqliteShell(t)
	store := sh.store()
	m := testmethod.Leased(t, store, testmethod.Op{Name: "pay", Background: background.New, Async: true}, func(context.Context) (string, error) { return "", nil }, idempotent.WithWorkers(0))
	for _, key := range []string{"a", "b", "c"} {
		_, _ = m.Try(t.Context(), key)
	}
	entries, _, err := new(selection).collect(t.Context(), store, 0)
	sh.check(err)
	sh.ok(settleArgs("*", "b", "--as", "completed", "--result", `"paid"`, "--yes")...)

	var out strings.Builder
	p, err := (&verdict{as: "failed", reason: "cancelled", problem: idempotent.Problem{Status: 410}}).plan(nil)
	sh.check(err)
	if err := (&app{out: &out, log: &out}).carryOut(t.Context(), store, entries, p, caution{yes: true}); !errors.Is(err, idempotent.ErrNotUnknown) {
		t.Errorf("the finished record was not reported: %v", err)
	}
	sh.ok("list", "--state", "failed").says("* a", "* c").omits("* b")
}
