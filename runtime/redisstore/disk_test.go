package redisstore_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/redisstore"
)

var everySecond = []string{"--appendfsync", "everysec"}

func TestServerThatALossOfPowerWouldRollBackIsRefused(t *testing.T) {
	t.Parallel()
	for cause, args := range map[string][]string{
		`appendfsync is "everysec"`:       everySecond,
		`appendfsync is "no"`:             {"--appendfsync", "no"},
		"no-appendfsync-on-rewrite is on": {"--no-appendfsync-on-rewrite", "yes"},
		"does not show its appendfsync":   {"--rename-command", "CONFIG", ""},
	} {
		server := testserver.StartRedis(t, args...)
		client := connect(t, server.Addr)
		wantRefusal(t, client, cause)
		wantRefusal(t, client, "AllowUnsyncedWrites")
		for _, accept := range []redisstore.Option{redisstore.AllowUnsyncedWrites(), redisstore.AllowNoAppendOnlyFile()} {
			store, err := redisstore.New(t.Context(), client, accept)
			if err != nil {
				t.Fatal(err)
			}
			wantClaim(t, store, true, "with the risk accepted")
		}
		server.StartRedisReplica(t, args...)
		awaitClaim(t, open(t, server.Addr))
		if _, err := redisstore.New(t.Context(), client, redisstore.AllowUnreplicatedWrites()); err == nil {
			t.Errorf("%s: a replica that no write waits for was enough", cause)
		}
	}
}

func TestAcceptingUnsyncedWritesStillNeedsAFile(t *testing.T) {
	t.Parallel()
	for _, more := range [][]string{nil, {"--rename-command", "CONFIG", ""}} {
		client := connect(t, testserver.StartRedis(t, append(more, "--appendonly", "no")...).Addr)
		if _, err := redisstore.New(t.Context(), client, redisstore.AllowUnsyncedWrites()); err == nil || !strings.Contains(err.Error(), "AllowNoAppendOnlyFile") {
			t.Errorf("%q: got %v", more, err)
		}
	}
}

func TestRestrictedUserNeedsToReadTheSettingsOfALoneServer(t *testing.T) {
	t.Parallel()
	addr := testserver.StartRedis(t).Addr
	wantRefusal(t, connectAs(t, addr, "-@dangerous", "+info"), "+config|get")
	store, err := redisstore.New(t.Context(), connectAs(t, addr, "-@dangerous", "+info", "+config|get"))
	if err != nil {
		t.Fatal(err)
	}
	wantClaim(t, store, true, "with the ACL that the error gives")
}

func TestMasterWithNoReplicaTakesClaimsOnlyWhileItSyncsThem(t *testing.T) {
	t.Parallel()
	master := testserver.StartRedis(t)
	promoted := master.StartRedisReplica(t, everySecond...)
	proxy := testserver.StartProxy(t, master.Addr)
	store := open(t, proxy.Addr)
	awaitClaim(t, store)

	master.Crash()
	do(t, promoted.Addr, "replicaof", "no", "one")
	proxy.Retarget(promoted.Addr)
	testserver.Eventually(t, "a refusal that names the cause", func() bool {
		_, err := claim(t.Context(), store)
		if err == nil {
			t.Fatal("a claim was only in the memory of one server")
		}
		return strings.Contains(err.Error(), "appendfsync")
	})
	do(t, promoted.Addr, "config", "set", "appendfsync", "always")
	awaitClaim(t, store)
}

func TestEachMasterOfAClusterNeedsItsDiskOrAReplica(t *testing.T) {
	t.Parallel()
	addrs := testserver.StartRedisCluster(t, everySecond...)
	wantRefusal(t, connect(t, addrs...), "node "+addrs[2]+": appendfsync")
	testserver.StartRedisClusterReplica(t, addrs[2])
	store := open(t, addrs...)
	for _, tag := range []string{"{b}", "{c}", "{a}"} { // one on each master
		testserver.Eventually(t, "a claim in "+tag, func() bool {
			return claimKey(t.Context(), store, tag+strconv.FormatInt(claims.Add(1), 10)) == nil
		})
	}
}
