// Package redisstore keeps records in Redis or Valkey, on one node or a cluster.
// It serves leased methods only: a first request costs two round trips, and a
// replay one. It needs Redis 6.2 or later.
//
// Where a server has replicas, a write counts only once they have it, so a
// failover loses none. A server without one must have appendfsync always.
//
// # What the server needs
//
// New needs one of these go-redis clients:
//
//   - a *redis.Client, for one node or for Sentinel;
//   - a *redis.ClusterClient.
//
// It refuses any other type, including a wrapper around one of these. It also refuses a
// plain client of a replica, or of one node of a cluster.
//
// New refuses a server that may forget records. The server needs each of these. An option
// turns each check off; use it only if you accept repeated effects.
//
//   - maxmemory-policy noeviction. The option is [AllowEviction].
//   - appendonly yes. A managed server that refuses CONFIG may have a replica instead.
//     The option is [AllowNoAppendOnlyFile].
//   - The command INFO, to check those two. Without it, you need both of those options.
//   - A replica; or else appendfsync always and no-appendfsync-on-rewrite no, shown by
//     CONFIG GET. The option is [AllowUnsyncedWrites], or [AllowNoAppendOnlyFile].
//   - The command WAIT, if it has replicas. The option is [AllowUnreplicatedWrites]. With
//     it, a replica does not count for the checks above.
//
// Redis's default is appendfsync everysec. If your ACL is +@all -@dangerous, add +info
// +config|get.
//
// Methods with unknown=resume or async=true also need the sorted-set commands. If PERSIST
// is allowed, accepted work goes on at maxmemory.
//
// The store's keys start with idem:, unless you pass WithPrefix. Redis deletes finished
// records by itself when they expire. Outside a cluster, concurrent callers share round
// trips.
//
// # Replicas and failover
//
// Warning: Under Sentinel, a master that is cut off from its replicas accepts new keys
// again after 30 seconds. If the other side has failed over, those records are lost, and
// their requests can run twice. To prevent this, set min-replicas-to-write 1 on every
// server. You then need two replicas to keep serving after a failover.
//
// This happens because a master cannot tell a removed replica from a long network
// partition. A cluster does not have this problem: its master stops by itself when it is
// cut off.
//
// Any replica may be promoted. So a claim or a result counts only when all replicas of its
// master have it. The store sends WAIT in the same round trip as the write, and sends none
// if there are no replicas. A replay takes a second round trip, to make sure that the
// replicas have its answer.
//
//   - When a replica is added: writes wait for it within a second after it comes online.
//     An idle service notices it at its next sweep or write.
//   - When a replica leaves, dies or is promoted: its old master takes no new key for 30
//     seconds, or until the replica is back.
//   - When the replica is still gone after 30 seconds: the master continues with the
//     replicas that it has left.
//   - When a failover has ended: the new master continues at once with the replicas that
//     it has.
//   - When a master has no replica left: it continues only if New would accept it alone.
//     Otherwise calls get 503 until it has a replica.
//   - When you move a cluster's slots: Redis moves records without waiting for the new
//     master's replicas. Until they have caught up, a failover loses those records, and
//     their requests can run twice. So move slots only while every replica is connected.
//
// The pause of 30 seconds is longer than a failover. During a failover, the old master
// still accepts writes that will be thrown away.
//
//   - During the pause, new calls and replays get 503 and can be retried. The results of
//     running calls are saved afterwards.
//   - The pause begins when Redis drops the replica. If the replica has only stopped
//     answering, that is after repl-timeout.
//   - The pause is recorded in Redis, so a process that starts in the meantime also waits.
//
// If the store may not run INFO, it finds replicas with a WAIT. That delays a call by 50
// to 150 ms, up to twice a second. The store misses a replica that answers more slowly
// than that. A new master then also pauses for 30 seconds.
//
// # The keys
//
//   - <prefix><scope>|<key>: one record, as a string. value.go describes how its fields
//     are packed.
//   - <prefix>replicas:<number>: how many replicas this master has had. Only a master with
//     replicas has this key.
//   - <prefix>{due}queued:<operation>, <prefix>{due}started:<operation>: two sorted sets,
//     for an operation that stores its requests.
//
// Unresolved records have no time to live. The sorted sets say when to look at each
// unresolved record that is not held.
//
// In a cluster, all of the sorted sets are in one slot. So an operation that stores its
// requests needs that slot's node for each write. The clocks of the nodes must also agree
// within a few seconds.
package redisstore
