package redisstore_test

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/redisstore"
)

func wantRefusal(t *testing.T, client redis.UniversalClient, want string) {
	t.Helper()
	if _, err := redisstore.New(t.Context(), client); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

type traced struct{ redis.UniversalClient }

func TestClientsThatCanMissRecordsAreRefusedByName(t *testing.T) {
	t.Parallel()
	addrs := testserver.StartRedisCluster(t)
	cluster := connect(t, addrs...)
	wantRefusal(t, traced{cluster}, "redisstore_test.traced")
	wantRefusal(t, connect(t, addrs[0]), "one node of a cluster")
	wantRefusal(t, connect(t, testserver.StartRedis(t).StartRedisReplica(t).Addr), "is a replica")
}

func connectAs(t *testing.T, addr string, rules ...any) redis.UniversalClient {
	do(t, addr, append([]any{"acl", "setuser", "app", "reset", "on", ">secret", "~idem:*", "+@all"}, rules...)...)
	client := redis.NewClient(&redis.Options{Addr: addr, Username: "app", Password: "secret"})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestRestrictedUserStartsWhereTheRiskIsKnownOrAccepted(t *testing.T) {
	t.Parallel()
	master := testserver.StartRedis(t)
	replica := master.StartRedisReplica(t)
	start := func(client redis.UniversalClient, opts ...redisstore.Option) *redisstore.Store {
		t.Helper()
		store, err := redisstore.New(t.Context(), client, opts...)
		if err != nil {
			t.Fatal(err)
		}
		awaitClaim(t, store)
		return store
	}
	client := connectAs(t, master.Addr, "-wait")
	wantRefusal(t, client, "AllowUnreplicatedWrites")
	start(client, redisstore.AllowUnreplicatedWrites())
	start(connectAs(t, master.Addr, "-@dangerous", "+info"))

	client = connectAs(t, master.Addr, "-@dangerous")
	wantRefusal(t, client, "+info")
	do(t, master.Addr, "del", "idem:replicas:0")
	store := start(client, redisstore.AllowEviction(), redisstore.AllowNoAppendOnlyFile())
	admin := connect(t, master.Addr)
	testserver.Eventually(t, "the replica to be found without INFO", func() bool {
		awaitClaim(t, store)
		return admin.Exists(t.Context(), "idem:replicas:0").Val() == 1
	})
	replica.Crash()
	store, err := redisstore.New(t.Context(), client, redisstore.AllowEviction(), redisstore.AllowNoAppendOnlyFile())
	if err != nil {
		t.Fatal(err)
	}
	wantClaim(t, store, false, "without INFO or the replica")
}

func TestManagedServerNeedsAReplicaInPlaceOfAFile(t *testing.T) {
	t.Parallel()
	managed := []string{"--appendonly", "no", "--rename-command", "CONFIG", ""}
	master := testserver.StartRedis(t, managed...)
	wantRefusal(t, connect(t, master.Addr), "nor a replica")
	wantRefusal(t, connect(t, testserver.StartRedis(t, append(managed, "--maxmemory-policy", "volatile-lru")...).Addr), "AllowEviction")
	replica := master.StartRedisReplica(t, managed...)
	store := open(t, master.Addr)
	awaitClaim(t, store)
	replica.Crash()
	do(t, master.Addr, "del", "idem:replicas:0")
	wantClaim(t, store, false, "as the replica leaves")
	wantClaim(t, store, false, "with the replica forgotten")

	own := testserver.StartRedis(t, "--appendonly", "no")
	own.StartRedisReplica(t)
	wantRefusal(t, connect(t, own.Addr), "set appendonly yes")
}
