package testserver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// StartRedisReplica starts a replica of a Redis server, and returns once it has
// caught up. The arguments are as for [StartRedis].
func (s *Server) StartRedisReplica(tb testing.TB, args ...string) *Server {
	tb.Helper()
	replica := StartRedis(tb, append([]string{"--replicaof", "127.0.0.1", s.port}, args...)...)
	s.awaitReplica(tb, replica)
	return replica
}

func (s *Server) awaitReplica(tb testing.TB, replica *Server) {
	tb.Helper()
	replica.awaitReply(tb, "INFO replication", "master_link_status:up")
	s.awaitReply(tb, "INFO replication", "port="+replica.port+",state=online")
}

// awaitReply repeats a Redis command until its reply contains want.
func (s *Server) awaitReply(tb testing.TB, command, want string) {
	tb.Helper()
	must(tb, s.poll(func(ctx context.Context) error {
		reply, err := redisCommand(ctx, s.Addr, command)
		if err == nil && !strings.Contains(reply, want) {
			err = fmt.Errorf("%s: no %q in %q", command, want, reply)
		}
		return err
	}))
}

// Sentinels watch a Redis master and its replica.
type Sentinels struct {
	MasterName      string
	Addrs           []string // of the Sentinels
	Master, Replica *Server  // a failover swaps them

	servers []*Server
}

// StartSentinels starts a master, a replica and three Sentinels. The arguments go
// to the master and the replica.
func StartSentinels(tb testing.TB, args ...string) *Sentinels {
	tb.Helper()
	g := &Sentinels{MasterName: "records", Master: StartRedis(tb, args...)}
	g.Replica = g.Master.StartRedisReplica(tb, args...)
	for range 3 {
		s := g.startSentinel(tb)
		g.servers, g.Addrs = append(g.servers, s), append(g.Addrs, s.Addr)
	}
	for _, s := range g.servers {
		s.awaitReply(tb, "INFO sentinel", "slaves=1,sentinels=3")
	}
	return g
}

func (g *Sentinels) startSentinel(tb testing.TB) *Server {
	tb.Helper()
	s := newServer(tb)
	config := filepath.Join(s.dir, "sentinel.conf")
	must(tb, os.WriteFile(config, fmt.Appendf(nil, `sentinel monitor %[1]s 127.0.0.1 %[2]s 2
sentinel down-after-milliseconds %[1]s 3000
sentinel failover-timeout %[1]s 6000
`, g.MasterName, g.Master.port), 0o600))
	must(tb, giveToServerUser(config))
	s.argv = []string{g.Master.argv[0], config, "--sentinel", "--bind", "127.0.0.1", "--port", s.port}
	s.ready = s.pingRedis
	s.Start(tb)
	tb.Cleanup(s.remove)
	return s
}

// Failover is a planned failover: SENTINEL FAILOVER, with both servers healthy. It
// returns once every Sentinel names the new master. The old one goes on taking
// writes for some seconds more, until [Sentinels.AwaitReplica] returns.
func (g *Sentinels) Failover(tb testing.TB) {
	tb.Helper()
	g.servers[0].awaitReply(tb, "SENTINEL FAILOVER "+g.MasterName, "OK")
	g.awaitSwitch(tb)
}

// CrashMaster is an unplanned failover. It kills the master, and returns once every
// Sentinel names the new one. g.Replica.Start brings the old one back.
func (g *Sentinels) CrashMaster(tb testing.TB) {
	tb.Helper()
	g.Master.Crash()
	g.awaitSwitch(tb)
}

// AwaitReplica waits until the old master is a replica of the new one, and has
// caught up.
func (g *Sentinels) AwaitReplica(tb testing.TB) {
	tb.Helper()
	g.Master.awaitReplica(tb, g.Replica)
}

func (g *Sentinels) awaitSwitch(tb testing.TB) {
	tb.Helper()
	for _, s := range g.servers {
		s.awaitReply(tb, "INFO sentinel", "address="+g.Replica.Addr+",")
	}
	g.Master, g.Replica = g.Replica, g.Master
}
