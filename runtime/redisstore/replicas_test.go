package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/storage"
	"github.com/idemgen/idemgen/runtime/storetest"
)

var claims atomic.Int64

// claim claims a new key, and returns its name in Redis.
func claim(ctx context.Context, store idempotent.Store) (string, error) {
	key := strconv.FormatInt(claims.Add(1), 10)
	return "idem:s|" + key, claimKey(ctx, store, key)
}

func claimKey(ctx context.Context, store idempotent.Store, key string) error {
	_, ok, err := store.Swap(ctx, idempotent.Write{
		ID: idempotent.ID{Scope: "s", Key: key}, TTL: time.Hour,
		Record: idempotent.Record{State: idempotent.StateProcessing, Revision: 1, Owner: 1},
	})
	if err == nil && !ok {
		err = errors.New("refused")
	}
	return err
}

func wantClaim(t *testing.T, store idempotent.Store, want bool, when string) {
	t.Helper()
	if _, err := claim(t.Context(), store); (err == nil) != want {
		t.Fatalf("a claim %s: got %v, want success to be %v", when, err, want)
	}
}

func awaitClaim(t *testing.T, store idempotent.Store) {
	t.Helper()
	testserver.Eventually(t, "a claim", func() bool {
		_, err := claim(t.Context(), store)
		return err == nil
	})
}

func do(t *testing.T, addr string, args ...any) any {
	t.Helper()
	reply, err := connect(t, addr).Do(t.Context(), args...).Result()
	if err != nil {
		t.Fatal(args, err)
	}
	return reply
}

// claimDuring claims keys from eight goroutines around event, and returns those
// whose claims succeeded.
func claimDuring(t *testing.T, store idempotent.Store, event func()) (names []string) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	ctx, stop := context.WithTimeout(t.Context(), 3*time.Minute)
	defer wg.Wait()
	defer stop()
	for range 8 {
		wg.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				if name, err := claim(ctx, store); err == nil {
					mu.Lock()
					names = append(names, name)
					mu.Unlock()
				}
			}
		})
	}
	made := func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(names)
	}
	testserver.Eventually(t, "claims before", func() bool { return made() >= 50 })
	event()
	during := made()
	testserver.Eventually(t, "claims afterwards", func() bool { return made() >= during+50 })
	stop()
	wg.Wait()
	return names
}

func wantAll(t *testing.T, client redis.UniversalClient, names []string) {
	t.Helper()
	lost := 0
	for _, name := range names {
		if client.Exists(t.Context(), name).Val() != 1 {
			lost++
		}
	}
	if lost > 0 || len(names) == 0 {
		t.Errorf("%d of %d claims were lost", lost, len(names))
	}
}

func TestStoreWithAReplica(t *testing.T) {
	t.Parallel()
	master := testserver.StartRedis(t)
	master.StartRedisReplica(t)
	storetest.Run(t, open(t, master.Addr))
}

func TestSentinelFailoverLosesNoClaim(t *testing.T) {
	t.Parallel()
	for name, failover := range map[string]func(*testserver.Sentinels, testing.TB){
		"planned": (*testserver.Sentinels).Failover, "unplanned": (*testserver.Sentinels).CrashMaster,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := testserver.StartSentinels(t)
			client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: g.MasterName, SentinelAddrs: g.Addrs})
			defer client.Close()
			store, err := redisstore.New(t.Context(), client)
			if err != nil {
				t.Fatal(err)
			}
			names := claimDuring(t, store, func() { failover(g, t) })
			wantAll(t, connect(t, g.Master.Addr), names)
		})
	}
}

func TestMasterWhoseReplicaLeftTakesNoClaimForAWhile(t *testing.T) {
	t.Parallel()
	master := testserver.StartRedis(t)
	store, runs := open(t, master.Addr), 0
	master.StartRedisReplica(t)
	promoted := master.StartRedisReplica(t)
	time.Sleep(time.Second) // for which a count of replicas holds
	counted(t, store, &runs).Want("done", "ok")

	do(t, promoted.Addr, "replicaof", "no", "one")
	wantClaim(t, store, false, "that only the other replica has")
	fresh := open(t, master.Addr)
	if _, err := claim(t.Context(), fresh); !errors.Is(err, storage.ErrNotSent) {
		t.Fatalf("a process that started after the replica left: got %v", err)
	}
	counted(t, fresh, &runs, idempotent.WithStoreTimeout(time.Second)).Want("done", "unavailable")
	wantClaim(t, open(t, promoted.Addr), true, "on the promoted replica")

	history := strings.Fields(fmt.Sprint(do(t, master.Addr, "get", "idem:replicas:0")))
	since, _ := strconv.Atoi(history[1])
	do(t, master.Addr, "set", "idem:replicas:0", fmt.Sprintln(history[0], since-31, history[2]))
	wantClaim(t, open(t, master.Addr), true, "31 seconds after the replica left")
}

func TestClusterWaitsForReplicasAndFollowsSlots(t *testing.T) {
	t.Parallel()
	addrs := testserver.StartRedisCluster(t)
	replica := testserver.StartRedisClusterReplica(t, addrs[0])
	store := open(t, addrs...)

	// The hash tag {f} is in slot 3168, on the first master, and {c} is on the second.
	claimIn := func(tag string) bool {
		return claimKey(t.Context(), store, tag+strconv.FormatInt(claims.Add(1), 10)) == nil
	}
	replica.Crash()
	if claimIn("{f}") || !claimIn("{c}") {
		t.Fatal("the loss of a replica must stop its own master's claims, and no other's")
	}
	replica.Start(t)
	testserver.Eventually(t, "the replica's return", func() bool { return claimIn("{f}") })

	// The hash tag {b} is in slot 3300, which the first master serves.
	from, to := do(t, addrs[0], "cluster", "myid"), do(t, addrs[1], "cluster", "myid")
	do(t, addrs[1], "cluster", "setslot", 3300, "importing", from)
	do(t, addrs[0], "cluster", "setslot", 3300, "migrating", to)
	if err := claimKey(t.Context(), store, "{b}"); err != nil || do(t, addrs[1], "cluster", "countkeysinslot", 3300) != int64(1) {
		t.Fatalf("a claim in a moving slot did not reach its new node: %v", err)
	}
	for _, addr := range []string{addrs[1], addrs[0], addrs[2]} {
		do(t, addr, "cluster", "setslot", 3300, "node", to)
	}

	names := claimDuring(t, store, func() {
		do(t, replica.Addr, "cluster", "failover", "takeover")
		for _, addr := range addrs {
			node := connect(t, addr)
			testserver.Eventually(t, "the new master", func() bool {
				slots := node.ClusterSlots(t.Context()).Val()
				return len(slots) > 0 && !strings.Contains(fmt.Sprint(slots), fmt.Sprintf("[{%s ", from))
			})
		}
		testserver.Eventually(t, "a claim there", func() bool { return claimIn("{f}") })
	})
	wantAll(t, connect(t, addrs...), names)
}

func TestOnlyAWriteThatNeverLeftIsNotSent(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	proxy := testserver.StartProxy(t, server.Addr)
	store := open(t, proxy.Addr)
	wantClaim(t, store, true, "at first")
	proxy.Filter(func(sent []byte) testserver.Fault {
		if strings.Contains(string(sent), "swap") {
			return testserver.CutAfter
		}
		return testserver.Pass
	})
	if _, err := claim(t.Context(), store); err == nil || errors.Is(err, storage.ErrNotSent) {
		t.Errorf("with its reply lost: got %v", err)
	}
	server.Crash()
	if _, err := claim(t.Context(), store); !errors.Is(err, storage.ErrNotSent) {
		t.Errorf("with the server down: got %v", err)
	}
}
