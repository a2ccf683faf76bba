package redisstore_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

// An around is a client's hook for single commands and pipelines alike.
type around func(cmds []redis.Cmder, send func() error) error

func (around) DialHook(next redis.DialHook) redis.DialHook { return next }

func (a around) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return a([]redis.Cmder{cmd}, func() error { return next(ctx, cmd) })
	}
}

func (a around) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return a(cmds, func() error { return next(ctx, cmds) })
	}
}

func mention(cmds []redis.Cmder, verb string) bool {
	return slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return has(cmd.Args(), verb) })
}

var errBreaker = errors.New("the circuit breaker is open")

// failGroup returns a store on which fault replaces the first group of commands with
// verb. The first two callers go alone, and are held so that the others form that group.
func failGroup(t *testing.T, addr, verb string, fault func(send func() error) error) (_ *redisstore.Store, failed func() bool) {
	client := connect(t, addr)
	store, err := redisstore.New(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	var sent atomic.Int64
	over := make(chan struct{})
	client.AddHook(around(func(cmds []redis.Cmder, send func() error) error {
		if !mention(cmds, verb) {
			return send()
		}
		if sent.Add(1) == 3 {
			defer close(over)
			return fault(send)
		}
		<-over
		return send()
	}))
	return store, func() bool { return sent.Load() >= 3 }
}

func withEachGroupFault(t *testing.T, test func(t *testing.T, addr string, fault func(send func() error) error)) {
	t.Parallel()
	t.Run("the server is down", func(t *testing.T) {
		t.Parallel()
		server := testserver.StartRedis(t)
		test(t, server.Addr, func(send func() error) error {
			server.Crash()
			defer server.Start(t)
			return send()
		})
	})
	t.Run("a hook refuses", func(t *testing.T) {
		t.Parallel()
		test(t, testserver.StartRedis(t).Addr, func(func() error) error { return errBreaker })
	})
}

func TestRecordThatCouldNotBeReadIsNotAbsent(t *testing.T) {
	withEachGroupFault(t, func(t *testing.T, addr string, fault func(func() error) error) {
		const keys = 20
		m := counted(t, open(t, addr), new(int))
		for i := range keys {
			m.Want(strconv.Itoa(i), "ok")
		}
		store, _ := failGroup(t, addr, "get", fault)
		var absent, unread atomic.Int64
		var wg sync.WaitGroup
		for i := range keys {
			wg.Go(func() {
				if view, err := store.Get(t.Context(), storage.ID{Scope: "*", Key: strconv.Itoa(i)}); err != nil {
					unread.Add(1)
				} else if view.Record == nil {
					absent.Add(1)
				}
			})
		}
		if wg.Wait(); absent.Load() > 0 || unread.Load() == 0 {
			t.Errorf("of %d finished keys, %d were absent and %d gave an error", keys, absent.Load(), unread.Load())
		}
	})
}

func TestRequestThatCouldNotBeReadStaysDue(t *testing.T) {
	withEachGroupFault(t, func(t *testing.T, addr string, fault func(func() error) error) {
		const requests = 16
		store, failed := failGroup(t, addr, "reserve", fault)
		for i := range requests {
			if ok, err := enqueue(t.Context(), store, strconv.Itoa(i), 1); !ok {
				t.Fatal(err)
			}
		}
		q := storage.DueQuery{Operations: []string{"pay"}, Limit: requests, Reserve: time.Millisecond}
		if _, err := store.Due(t.Context(), q); err == nil || !failed() {
			t.Error("the fault was not reported")
		}
		if n, err := store.Queued(t.Context(), q.Operations, requests); n != requests {
			t.Fatalf("%d of %d requests are still queued: %v", n, requests, err)
		}
		testserver.Eventually(t, "every request to be due", func() bool {
			due, _ := store.Due(t.Context(), q)
			return len(due) == requests
		})
	})
}

func TestReplicasThatCouldNotBeCountedAreNotZero(t *testing.T) {
	t.Parallel()
	master := testserver.StartRedis(t)
	master.StartRedisReplica(t)
	client := connect(t, master.Addr)
	client.AddHook(around(func(cmds []redis.Cmder, send func() error) error {
		if mention(cmds, "idem:replicas:0") {
			return errBreaker
		}
		return send()
	}))
	wantRefusal(t, client, errBreaker.Error())

	do(t, master.Addr, "set", "idem:replicas:0", "damaged")
	wantRefusal(t, connect(t, master.Addr), "idem:replicas:0")
}

func TestServerThatCouldNotBeCheckedIsNotAccepted(t *testing.T) {
	t.Parallel()
	master := testserver.StartRedis(t)
	master.StartRedisReplica(t)
	for _, verb := range []string{"hello", "cluster", "config", "wait"} {
		proxy := testserver.StartProxy(t, master.Addr)
		client := redis.NewClient(&redis.Options{Addr: proxy.Addr, MaxRetries: -1})
		t.Cleanup(func() { _ = client.Close() })
		proxy.Filter(func(sent []byte) testserver.Fault {
			// The handshake has a HELLO too, with a version.
			if text := string(sent); strings.Contains(text, "\n"+verb+"\r\n") && !strings.Contains(text, "hello\r\n$1\r\n") {
				return testserver.CutBefore
			}
			return testserver.Pass
		})
		if _, err := redisstore.New(t.Context(), client); err == nil {
			t.Errorf("New succeeded, though its %s was lost", verb)
		}
	}
}

func TestClusterNodeIsRefusedThoughItHidesTheCluster(t *testing.T) {
	t.Parallel()
	for _, addr := range testserver.StartRedisCluster(t) {
		wantRefusal(t, connectAs(t, addr, "-cluster"), "one node of a cluster")
	}
}

func TestFailedMasterStopsOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	addrs := testserver.StartRedisCluster(t)
	for _, addr := range addrs {
		do(t, addr, "config", "set", "cluster-require-full-coverage", "no", "cluster-node-timeout", 1000)
	}
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs})
	t.Cleanup(func() { _ = client.Close() })
	store, err := redisstore.New(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	// The first master has the first name that the store tries for a count of replicas.
	_ = connect(t, addrs[0]).ShutdownNoSave(t.Context()) // it does not reply
	for _, addr := range addrs[1:] {
		node := connect(t, addr)
		testserver.Eventually(t, "the failure to be known", func() bool {
			return strings.Contains(node.ClusterNodes(t.Context()).Val(), "master,fail ")
		})
	}
	// That took longer than a count of replicas holds. This reads the slots again.
	_ = client.ForEachMaster(t.Context(), func(context.Context, *redis.Client) error { return nil })
	if err := claimKey(t.Context(), store, "{c}"); err != nil {
		t.Errorf("a claim on the second master: %v", err)
	}
	if claimKey(t.Context(), store, "{b}") == nil {
		t.Error("the failed master took a claim")
	}
}
