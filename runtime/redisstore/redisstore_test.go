package redisstore_test

import (
	"bytes"
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/storetest"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// connect returns a cluster client for several addresses.
func connect(t *testing.T, addrs ...string) redis.UniversalClient {
	client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: addrs})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func open(t *testing.T, addrs ...string) *redisstore.Store {
	t.Helper()
	store, err := redisstore.New(t.Context(), connect(t, addrs...))
	if err != nil {
		t.Fatal(err)
	}
	return store
}

// counted returns a method that counts its runs in n.
func counted(t *testing.T, store idempotent.Store, n *int, opts ...idempotent.Option) testmethod.Method {
	return testmethod.Leased(t, store, testmethod.Op{}, func(context.Context) (string, error) {
		*n++
		return "ok", nil
	}, opts...)
}

func TestStore(t *testing.T) {
	t.Parallel()
	storetest.Run(t, open(t, testserver.StartRedis(t).Addr))
}

func TestCluster(t *testing.T) {
	t.Parallel()
	storetest.Run(t, open(t, testserver.StartRedisCluster(t)...))
}

func TestFirstRequestTakesTwoRoundTripsAndAReplayOne(t *testing.T) {
	proxy := testserver.StartProxy(t, testserver.StartRedis(t).Addr)
	m := counted(t, open(t, proxy.Addr), new(int))
	elsewhere := counted(t, open(t, proxy.Addr), new(int))
	m.Want("warm", "ok")
	elsewhere.Want("warm", "ok again")
	var counts atomic.Int64 // of replicas, which depend on time and not on requests
	proxy.Filter(func(sent []byte) testserver.Fault {
		counts.Add(int64(bytes.Count(sent, []byte("idem:replicas"))))
		if bytes.Contains(sent, []byte("\nwait\r")) {
			t.Error("waited for replicas where there are none")
		}
		return testserver.Pass
	})
	for _, step := range []struct {
		m      testmethod.Method
		answer string
		trips  int64
	}{{m, "ok", 2}, {m, "ok again", 1}, {elsewhere, "ok again", 1}} {
		before := proxy.RoundTrips() - counts.Load()
		step.m.Want("k", step.answer)
		if got := proxy.RoundTrips() - counts.Load() - before; got != step.trips {
			t.Errorf("%q took %d round trips, want %d", step.answer, got, step.trips)
		}
	}
}

func TestClientResendsAreRecognised(t *testing.T) {
	proxy := testserver.StartProxy(t, testserver.StartRedis(t).Addr)
	runs := 0
	m := counted(t, open(t, proxy.Addr), &runs)
	m.Want("warm", "ok")
	for _, state := range []string{"p", "c"} {
		before := proxy.RoundTrips()
		proxy.Once("\r\n\x01"+state, testserver.CutAfter) // the start of the value
		m.Want(state, "ok")
		if proxy.RoundTrips()-before < 3 {
			t.Errorf("the %s write was not sent again", state)
		}
		m.Want(state, "ok again")
	}
	if runs != 3 {
		t.Fatalf("%d runs for 3 keys", runs)
	}
}

func TestRecordsSurviveAKillAndNothingRunsMeanwhile(t *testing.T) {
	server := testserver.StartRedis(t)
	store, runs := open(t, server.Addr), 0
	m := counted(t, store, &runs, idempotent.WithStoreTimeout(time.Second))
	counted(t, store, &runs).Want("done", "ok")
	testmethod.Leased(t, store, testmethod.Op{}, func(context.Context) (string, error) {
		server.Crash()
		m.Want("new", "unavailable")
		server.Start(t)
		fresh := counted(t, open(t, server.Addr), &runs)
		fresh.Want("done", "ok again")
		fresh.Want("claimed", "in-progress")
		return "ok", nil
	}).Want("claimed", "ok")
	if runs != 1 {
		t.Fatalf("%d runs, want 1", runs)
	}
}

func TestOnlyFinishedRecordsExpire(t *testing.T) {
	client := connect(t, testserver.StartRedis(t).Addr)
	store, err := redisstore.New(t.Context(), client, redisstore.WithPrefix("p:"))
	if err != nil {
		t.Fatal(err)
	}
	var during []time.Duration
	m := testmethod.Leased(t, store, testmethod.Op{}, func(ctx context.Context) (string, error) {
		if during = append(during, client.TTL(ctx, "p:*|k").Val()); len(during) == 1 {
			return "", &idempotent.Problem{Status: 429}
		}
		return "ok", nil
	})
	m.Want("k", "too-many-requests")
	m.Want("k", "ok")
	if after := client.TTL(t.Context(), "p:*|k").Val(); during[0] != -1 || during[1] != -1 || after.Round(time.Hour) != 24*time.Hour {
		t.Fatalf("TTL while processing: %v; afterwards: %v", during, after)
	}
}

func TestForgetfulServersAreRefused(t *testing.T) {
	for _, c := range []struct {
		want   string
		args   []string
		accept redisstore.Option
	}{
		{"AllowEviction", []string{"--maxmemory-policy", "volatile-lru"}, redisstore.AllowEviction()},
		{"AllowNoAppendOnlyFile", []string{"--appendonly", "no"}, redisstore.AllowNoAppendOnlyFile()},
	} {
		client := connect(t, testserver.StartRedis(t, c.args...).Addr)
		if _, err := redisstore.New(t.Context(), client); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want a refusal that names %s", err, c.want)
		}
		if _, err := redisstore.New(t.Context(), client, c.accept); err != nil {
			t.Error(err)
		}
	}
}

func TestOneForgetfulNodeRefusesTheCluster(t *testing.T) {
	t.Parallel()
	addrs := testserver.StartRedisCluster(t, "--appendonly", "no")
	if _, err := redisstore.New(t.Context(), connect(t, addrs...)); err == nil || !strings.Contains(err.Error(), addrs[2]) {
		t.Fatalf("got %v, want a refusal that names %s", err, addrs[2])
	}
}

func TestFastClockCannotTakeALease(t *testing.T) {
	addr := testserver.StartRedis(t).Addr
	testmethod.FastClockCannotTakeALease(t, func(t *testing.T) idempotent.Store { return open(t, addr) })
}

func TestConcurrentCallersSurviveAFlushedScriptCache(t *testing.T) {
	client := connect(t, testserver.StartRedis(t).Addr)
	store, err := redisstore.New(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	var runs atomic.Int64
	m := testmethod.Leased(t, store, testmethod.Op{}, func(ctx context.Context) (string, error) {
		runs.Add(1)
		return "ok", client.ScriptFlush(ctx).Err()
	})
	var wg sync.WaitGroup
	for i := range 300 {
		wg.Go(func() {
			m.Want(strconv.Itoa(i), "ok")
			m.Want(strconv.Itoa(i), "ok again")
		})
	}
	if wg.Wait(); runs.Load() != 300 {
		t.Fatalf("%d runs for 300 keys", runs.Load())
	}
}
