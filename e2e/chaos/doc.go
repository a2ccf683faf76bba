// Package chaos holds payment services that misbehave at random, and the tests
// that run their generated wrappers through crashes. docs/evidence.md has the
// commands and the results.
//
// Nothing but the wrapper keeps an effect from happening twice: the business
// table has no unique key, and the provider only merges charges that carry one.
//
// # The set-up
//
// Each store gets three server processes, which use generated wrappers. 64 clients each
// retry a payment until it has an answer.
//
//   - One payment in 8 is sent up to four times at once.
//   - One in 20 is also sent with another amount.
//   - One in 50 starts with a client that disconnects.
//   - Three tenants use the same keys and the same bodies.
//   - A slow request is left running. So the checker also sees what a paused server
//     answers when it wakes up.
//   - When the faults stop, every key is sent again.
//
// At random, the methods decline a payment, ask for a retry, fail or panic after their
// effect, or run longer than their lease. They cover the default options,
// isolation=serializable, wait=, steps, unknown=rerun and reconcile=.
//
// The lease is 300 ms. One key in five is kept for only 200 ms, and its retries are timed
// to race with the expiry and the sweeper.
//
// # The faults
//
// Two schedules of faults run at once: one for the servers, and one for the network and
// the store. Only faults that hit something are counted. SQLite has no server or network,
// so it gets only the first four kinds.
//
//   - SIGKILL of a server.
//   - SIGSTOP of a server, for 0.15 to 2.6 s.
//   - Every connection of a pool is taken.
//   - Replies to clients are dropped.
//   - An immediate shutdown of PostgreSQL, or SIGKILL of MariaDB or Redis, and a restart.
//   - The store is cut off from all servers.
//   - Connections are cut just before a commit.
//   - Connections are cut just after a commit.
//   - Replies to claims or completions are lost.
//   - Writes are delivered after their sender has given up.
//   - On pgx, OpenSQL and MariaDB, a group of several callers' writes is cut before or
//     after its commit, or is delivered late.
//
// The seed, set with make chaos SEED=2, fixes the payments and the schedule of faults. It
// does not fix the methods' random choices or the timing, so two runs with one seed
// differ.
//
// # The rules
//
// The checker reads the business table and the ledger of a fake provider. It never reads
// an idempotency record. Each answer names the run of the method that made it, so two
// runs cannot give the same answer by chance. docs/evidence.md lists the rules that it
// checks.
//
// # Failover, pooling, restarts and bursts
//
// make chaos continues with the runs below, and applies the same rules. The tests start
// every server themselves. To run only one kind, use for example make chaos RUN=standby.
//
//   - standby. PostgreSQL's primary crashes. Its synchronous standby is promoted, and gets
//     a standby of its own. Every second time, the standby is down for the last 2 to 3 s,
//     so commits wait past every time limit and are then lost. This runs on both drivers,
//     and on pgx with synchronous_commit=local.
//   - sentinel. Three Sentinels fail Redis over to its replica. The cause is either
//     SIGKILL of the master, or SENTINEL FAILOVER, after which the old master still
//     accepts writes for a while.
//   - pgbouncer. The faults above, except crashes of PostgreSQL, happen through PgBouncer
//     in transaction mode. This runs on pgx, its database/sql driver and lib/pq.
//   - batches. The faults above strike servers that gather each tenant's requests into
//     batch calls. On MariaDB, here and in every other run, half of the writes go through
//     GORM on the handle, in a transaction of GORM's own.
//   - graceful. The store crashes. A server gets SIGTERM and calls Shutdown. The store
//     returns 2 to 3 s later.
//   - burst. One server gets 5,000 leased calls at once. Each keeps one of the pool's 10
//     connections for 100 ms, and the clients leave after 2 s. That is 25 times what the
//     server can serve.
//   - mixed-burst. This is burst with steps too, and with transactional methods that also
//     read through the pool.
//
// They also check:
//
//   - standby, sentinel: no key that got a final answer ends as unknown.
//   - graceful: Shutdown returns nil, and no key ends as unknown.
//   - burst, mixed-burst: no key ends as unknown.
//
// graceful and mixed-burst also run on MariaDB. graceful and the bursts use the default
// lease and time limits, and methods that never fail after their effect. After a burst,
// the run reports how long a new request took. That time depends on the machine, so no
// test fails on it.
//
// # Deploys, and clients that leave
//
// These runs have the same faults and rules as the main run. In addition, the provider
// fails after half of the charges that carry a downstream key, so many payments need a
// second attempt.
//
// The run "releases" uses pgx, NewSQL, SQLite and Redis. Servers built from commit
// 609d5f5 share a store with servers built from the current code. The old servers answer
// 503 for a record in the current format, and the client then tries another server. The
// test builds the old servers from the Git history, so it fails in a shallow clone.
//
// The run "versions" uses pgx and Redis. Two generated versions of a service share a
// store. The newer one has another hash= list, a new request member, a new result member,
// reordered fields and a stricter Validate. A quarter of the requests are valid only for
// the older version, and a quarter only for the newer. A separate test confirms that
// idemgen allows these edits without -accept.
//
// In both of those runs, one of the three servers is killed from time to time, and
// restarts as the other version. At the end, every request is sent to every server. The
// run fails unless some downstream key was sent by both versions.
//
// The run "leavers" uses the stores of "releases", and MariaDB. For one payment in three,
// the clients leave and do not retry. They leave at their first answer, within 5 ms of
// sending, or within a lease. The methods have unknown=resume with steps, or async=true,
// both transactional and leased. Nobody sends an abandoned request again until its status
// says that it has ended. The run also checks that:
//
//   - each such request ends without an operator, within 30 seconds of the last payment;
//   - only the async=true method with unknown=hold ends as unknown;
//   - a key has no record only if it got no 202 and had no effect.
//
// # Silence
//
// In a separate test, the network stops delivering data, and does not reset the
// connection. The test does this at each message of a transactional call and of a sweep,
// on both PostgreSQL drivers and on MariaDB. The call returns, and another pool can then
// finish the key.
//
// # The checker can fail
//
// These tests show that the checker finds real faults. For each of its rules, a test gives
// it a made-up history that breaks the rule.
//
// The same clients and checker also run against two servers that do not use idemgen, with
// 300 payments and 5 faults each. The test fails unless the checker finds a double effect
// in both.
//
//   - The first looks for a stored response, works, and then inserts it.
//   - The second commits an atomic claim, the work and the response separately, and takes
//     over stale claims.
//
// Three more servers use idemgen with one mistake each, and the test fails unless the
// checker finds it.
//
//   - A newer version validates in front of the wrapper. The checker finds a final
//     refusal of an accepted request.
//   - A newer version renames its downstream key. The checker finds two downstream keys
//     for one payment.
//   - No instance has workers, and the clients leave. The checker finds keys with no
//     final answer.
//
// # Limits
//
// These tests check that a very large or very slow request cannot exhaust a server. They
// need Linux.
//
// The server has the default options. The kernel lets it map only 256 MB more than it had
// at its start. A test confirms that a handler that reads a 1 GB body dies under that cap.
// The race detector's own memory counts too, so with it the cap is four times as large.
//
// A hundred half-sent bodies cause no traffic to the database. Meanwhile, requests with
// the same keys succeed through a pool of one connection. Each slow body does hold a
// socket and a goroutine, so set ReadTimeout on your http.Server.
//
// # Soak
//
// The soak test looks for leaks. On each store, one server process takes rounds of 1,000
// payments, at 50 a second. It gets the faults that do not kill a process. After each
// round, it rests for two seconds and is measured.
//
// It compares the median of the first third of the rounds with that of the last third.
// Descriptors include every connection. It also lists goroutines by the function that
// started them; the MySQL driver has one for each connection. SQLite's own memory is
// outside the Go heap, and is not measured.
package chaos
