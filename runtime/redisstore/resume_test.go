package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

const queuedSet, startedSet = "idem:{due}queued:pay", "idem:{due}started:pay"

func enqueue(ctx context.Context, store storage.Store, key string, revision int64) (bool, error) {
	_, ok, err := store.Swap(ctx, storage.Write{
		ID: storage.ID{Scope: "s", Key: key}, Resumable: true,
		Record: storage.Record{State: storage.StateQueued, Operation: "pay", Revision: revision},
	})
	return ok, err
}

func wantDue(t *testing.T, store *redisstore.Store, want int) {
	t.Helper()
	if due, err := store.Due(t.Context(), storage.DueQuery{Operations: []string{"pay"}, Limit: 4, Reserve: time.Hour}); len(due) != want || err != nil {
		t.Fatalf("%d are due, %v; want %d", len(due), err, want)
	}
}

func TestIndexHoldsOnlyUnfinishedStoredRequests(t *testing.T) {
	t.Parallel()
	for _, addrs := range [][]string{{testserver.StartRedis(t).Addr}, testserver.StartRedisCluster(t)} {
		client, store := connect(t, addrs...), open(t, addrs...)
		wantEntries := func(want int64) {
			t.Helper()
			if got := client.ZCard(t.Context(), queuedSet).Val() + client.ZCard(t.Context(), startedSet).Val(); got != want {
				t.Fatalf("%d nodes: %d entries, want %d", len(addrs), got, want)
			}
		}
		for entries, resume := range []bool{false, true} {
			testmethod.Leased(t, store, testmethod.Op{Name: "pay", Background: background.New, Resume: resume}, func(context.Context) (string, error) {
				wantEntries(int64(entries))
				return "ok", nil
			}).Want(fmt.Sprint(resume), "ok")
			wantEntries(0)
		}
		for i := range 20 { // ten requests, each sent twice
			if ok, err := enqueue(t.Context(), store, fmt.Sprint(i%10), int64(i+1)); ok != (i < 10) || err != nil {
				t.Fatal(ok, err)
			}
		}
		if wantEntries(10); client.TTL(t.Context(), "idem:s|9").Val() != -1 {
			t.Error("a queued record expires")
		}
		for i := range 9 {
			client.Del(t.Context(), fmt.Sprint("idem:s|", i))
		}
		wantDue(t, store, 1)
		wantDue(t, store, 0)
		wantEntries(1)
	}
}

func TestRecordIsNotStoredWithoutItsEntry(t *testing.T) {
	t.Parallel()
	for _, addrs := range [][]string{{testserver.StartRedis(t).Addr}, testserver.StartRedisCluster(t)} {
		client := connect(t, addrs...)
		client.Set(t.Context(), queuedSet, "not a set", 0)
		if ok, err := enqueue(t.Context(), open(t, addrs...), "k", 1); ok || err == nil || client.Exists(t.Context(), "idem:s|k").Val() != 0 {
			t.Errorf("%d nodes: the write gave %v, %v", len(addrs), ok, err)
		}
	}
}

// An intercept sees each command before it is sent, and may change or refuse it.
type intercept func(args []any) error

func (intercept) DialHook(next redis.DialHook) redis.DialHook { return next }

func (intercept) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (i intercept) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if err := i(cmd.Args()); err != nil {
			return err
		}
		return next(ctx, cmd)
	}
}

func has(args []any, verb string) bool {
	return slices.ContainsFunc(args, func(arg any) bool { text, _ := arg.(string); return text == verb })
}

func TestClusterWriteSurvivesAStopBetweenItsSteps(t *testing.T) {
	t.Parallel()
	addrs := testserver.StartRedisCluster(t)
	client, worker := connect(t, addrs...), open(t, addrs...)
	store, err := redisstore.New(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	var swapped, late bool
	client.AddHook(intercept(func(args []any) error {
		switch {
		case has(args, "swap"):
			wantDue(t, worker, 0) // and it must leave the entry, which has no record yet
			if swapped = true; late {
				args[len(args)-1] = time.Now().Add(-time.Second).UnixMilli()
			}
		case has(args, "move") && swapped:
			return errors.New("the process has stopped")
		}
		return nil
	}))
	if ok, err := enqueue(t.Context(), store, "in time", 1); !ok {
		t.Fatal(err)
	}
	swapped, late = false, true
	if ok, _ := enqueue(t.Context(), store, "late", 1); ok || client.Exists(t.Context(), "idem:s|late").Val() != 0 {
		t.Fatal("a write was applied after its entry could have been removed")
	}
	for _, member := range client.ZRange(t.Context(), queuedSet, 0, -1).Val() {
		client.ZIncrBy(t.Context(), queuedSet, -60_000, member) // a minute passes
	}
	if wantDue(t, worker, 1); client.ZCard(t.Context(), queuedSet).Val() != 1 {
		t.Error("the entry of the refused write was kept")
	}
}

func TestQueuedRequestIsFoundAfterASentinelFailover(t *testing.T) {
	t.Parallel()
	group := testserver.StartSentinels(t)
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: group.MasterName, SentinelAddrs: group.Addrs})
	t.Cleanup(func() { _ = client.Close() })
	store, err := redisstore.New(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	if ok, err := enqueue(t.Context(), store, "k", 1); !ok {
		t.Fatal(err)
	}
	group.CrashMaster(t)
	testserver.Eventually(t, "the new master", func() bool { return client.Set(t.Context(), "ping", 1, 0).Err() == nil })
	wantDue(t, store, 1)
}
