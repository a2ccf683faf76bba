package main

import (
	"encoding/json"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

func TestEveryCommandOnEveryStore(t *testing.T) {
	for name, start := range map[string]func(*testing.T) target{
		"sqlite": func(t *testing.T) target {
			return target{url: "sqlite://" + filepath.Join(t.TempDir(), "a.db") + "\r\n"}
		},
		"postgres": func(t *testing.T) target { return target{url: testserver.Postgres(t), schema: "Billing"} },
		"pgbouncer": func(t *testing.T) target {
			return target{url: testserver.PgBouncer(t, testserver.Postgres(t))}
		},
		"mysql": func(t *testing.T) target {
			addr, name, _ := mysqlPlace(t)
			return target{url: "mysql://root@" + addr + "/" + name}
		},
		"redis": func(t *testing.T) target {
			return target{url: "redis://:p%40ss@" + testserver.StartRedis(t, "--user", "default", "on", "nopass", "~*", "+@all").Addr + "/2", prefix: "shop:"}
		},
		"cluster": func(t *testing.T) target {
			addrs := testserver.StartRedisCluster(t)
			newShell(t, target{url: "redis://" + addrs[0]}).fails("list").says("redis+cluster://")
			return target{url: "redis+cluster://" + addrs[0] + "?addr=" + addrs[1]}
		},
	} {
		t.Run(name, func(t *testing.T) { workAnIncident(newShell(t, start(t))) })
	}
}

func workAnIncident(sh *shell) {
	sh.ok("migrate")
	sh.ok("migrate")
	sh.ok("stats", "--json").says(`{"operations":[],"transactions":[]}`)
	s := sh.service()
	for _, key := range []string{"k1", "k2", "k3"} {
		s.want(key, inv7, unknown)
	}
	s.mended = true
	s.want("k4", invoice{"bob", "INV-8"}, "paid INV-8")

	sh.ok("stats").says("pay 0 0 3 0 1 0 0 0")
	sh.ok("stats", "--unresolved").says("STUCK UNKNOWN PARTIAL QUEUED RESUMING OLDEST pay 0 0 3 0 0 0 0s")
	sh.ok("list").says("acme k1 "+idempotent.KeyDigest("k1")+" pay unknown", "INV-7", "k3").omits("k4")
	sh.ok("list", "--key-digest", idempotent.KeyDigest("k4")).says("bob k4", "completed").omits("acme")
	sh.ok("show", "acme", "k1").says("state unknown", "finished step charge").omits("ch_INV-7")
	sh.ok("show", "acme", "k1", "--content").says("ch_INV-7")
	sh.ok("show", "bob", "k4", "--content", "--json").says(`"body":"\"paid INV-8\""`)

	sh.ok(settleArgs("acme", "k1", "--as", "completed", "--result", `"by hand"`, "--yes")...).says("pay completed", "Settled 1 of 1")
	sh.ok(settleArgs("--key-digest", idempotent.KeyDigest("k2"), "--as", "failed", "--status", "402", "--code", "declined", "--yes")...)
	sh.ok(settleArgs("--all", "--as", "release", "--yes", "--json")...).says(`"key":"k3"`, `"state":"partial"`)
	s.want("k1", inv7, "by hand")
	s.want("k2", inv7, "declined")
	s.want("k3", inv7, "paid INV-7")
	if s.runs != 5 {
		sh.Errorf("the method ran %d times, want 4 and the released one", s.runs)
	}
	sh.ok("show", "acme", "k1").says("settled because ticket 81")

	sh.ok("sweep").says("Deleted 0 records")
	sh.ok("erase", "acme", "--yes").says("Deleted 3 records")
	sh.ok("list", "--operation", "pay").says("k4").omits("acme")
}

func TestListPagesByItsCursor(t *testing.T) {
	sh := sqliteShell(t)
	s := sh.service()
	want := []string{"a $(b)", "a/b", "c+d", "e'f", "g"}
	for _, key := range want {
		s.want(key, invoice{"a/b c", "1"}, unknown)
	}
	var got []string
	for args := []string{"list", "--json", "--limit", "2"}; len(got) <= len(want); {
		r := sh.ok(args...)
		for line := range strings.Lines(r.out) {
			var e listed
			sh.check(json.Unmarshal([]byte(line), &e))
			got = append(got, e.Key)
		}
		_, next, more := strings.Cut(r.log, "--after ")
		if !more {
			break
		}
		args = append(args[:4], "--after", next)
	}
	if strings.Join(got, "|") != strings.Join(want, "|") {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSweepDeletesOnlyTheExpired(t *testing.T) {
	sh := sqliteShell(t)
	store := sh.store()
	for i, ttl := range []time.Duration{-time.Second, -time.Second, time.Hour} {
		record := idempotent.Record{State: idempotent.StateCompleted, Operation: "pay", Hash: []byte{1}, Revision: 1}
		_, _, err := store.Swap(t.Context(), idempotent.Write{ID: idempotent.ID{Scope: "a", Key: strconv.Itoa(i)}, Record: record, TTL: ttl})
		sh.check(err)
	}
	sh.ok("stats").says("pay 0 0 0 0 1 0 0 2")
	sh.ok("sweep", "--json").says(`{"deleted":2}`)
	sh.ok("stats").says("pay 0 0 0 0 1 0 0 0")
}

func TestEraseAsksAndFailsIfItKeptAny(t *testing.T) {
	sh := sqliteShell(t)
	s := sh.service()
	s.want("lost", inv7, unknown)
	s.mended = true
	s.want("done", inv7, "paid INV-7")
	sh.ok("erase", "acme", "--dry-run", "--yes").says("acme 1 0 1", "1 record would be deleted")
	sh.fails("erase", "acme").says("nothing was changed")
	sh.ok("show", "acme", "done")

	sh.stdin = "yes\r\n"
	s.during = func() { sh.fails("erase", "acme").says("Deleted 1 record", "kept 1 record in use", "add --unknown") }
	s.want("running", inv7, "paid INV-7")
	sh.ok("erase", "acme", "--unknown", "--related").says("Deleted 2 records")
	sh.fails("show", "acme", "lost").says("no record")
}

func TestMigratePrintsSQLWithoutConnecting(t *testing.T) {
	sh := newShell(t, target{})
	sh.ok("migrate", "--print", "--store", "postgres://", "--schema", "billing").says(`CREATE TABLE IF NOT EXISTS "billing".idempotency_records`)
	sh.ok("migrate", "--print", "--store", "sqlite:").says("request_hash BLOB")
}

func TestLongWorkReportsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		_, _ = working(&app{log: &log}, memstore.New(), func(c *counted) (int, error) {
			c.changed.Store(1000)
			time.Sleep(progressInterval + time.Second)
			return 0, nil
		})
		if want := "working for 2s, 1000 done\n"; log.String() != want {
			t.Errorf("got %q, want %q", &log, want)
		}
	})
}

func TestCompletion(t *testing.T) {
	sh := newShell(t, target{})
	sh.ok("completion", "bash").says("__start_idemctl")
	sh.ok("__complete", "settle", "--as", "").says("completed failed release")
}
