package testserver

import "testing"

func TestSentinelsFailOverAndBack(t *testing.T) {
	t.Parallel()
	g := StartSentinels(t)
	first := g.Master
	g.Failover(t)
	g.AwaitReplica(t)
	first.awaitReply(t, "INFO replication", "role:slave")
	g.CrashMaster(t)
	first.awaitReply(t, "INFO replication", "role:master")
}
