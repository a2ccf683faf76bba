// Package pgstore keeps records in PostgreSQL, for leased and transactional
// methods. [New] works through pgx, and adds no round trip and no commit to a
// transactional method that succeeds. [OpenSQL] does the same for database/sql, and
// [NewSQL] works through any of its drivers, on the same table.
//
// Create the table with Migrate, idemctl migrate, or the migration that idemgen -sqlc
// writes. It is found on the connection's search path. If it is elsewhere, or if your
// methods change the search path, name its schema with [WithSchema].
//
// All three constructors can serve the same keys at the same time.
//
// # Servers and poolers
//
// The store needs PostgreSQL 12 or later. It checks the server in Migrate, and before its
// first call. If the check fails, no method runs: calls get 503, and the error names the
// cause.
//
//   - PostgreSQL 15.18 and 18.6: passes the store's tests.
//   - PostgreSQL 12.3: passes them, apart from three tests that use newer SQL themselves.
//   - PostgreSQL 11.5: refused.
//   - PgBouncer 1.18, in transaction mode: passes.
//   - PgBouncer 1.18, in statement mode: refused, because it allows no transactions.
//   - Pgpool-II 4.3.5, with load_balance_mode = off: passes.
//   - Pgpool-II 4.3.5, sending reads to a standby: refused, on each connection that does
//     so.
//
// CockroachDB, YugabyteDB, Citus, TimescaleDB, Odyssey, PgCat and hosted services were not
// tested.
//
// The store also refuses a server if:
//
//   - it has no advisory locks, accepts them without locking, or does not show them in
//     pg_locks;
//   - it lacks a setting that the store reads;
//   - its table has no ctid.
//
// The tests of these checks change a PostgreSQL server so that it behaves in each of those
// ways.
//
// # PgBouncer
//
// Transaction mode works, because the store leaves no state on a session.
//
//   - Before PgBouncer 1.21, or with max_prepared_statements = 0, add
//     default_query_exec_mode=exec to the service's database URL.
//   - Give PgBouncer more server connections than the number of transactional calls that
//     run at once. Each of those calls holds a connection while its method runs, and
//     leases must be renewed through the same pooler.
//
// # With database/sql
//
// OpenSQL takes a pgx pool, and its DB() is a handle on that pool. Use it for all of your
// queries, and set limits on the pgx pool. Pass the text of a query, which pgx caches: a
// *sql.Stmt is prepared again for each use.
//
// NewSQL takes a *sql.DB of your own, or a handle on one. On pgx's stdlib driver it makes
// the same round trips as New, also through a wrapper with a Raw() driver.Conn method,
// such as otelsql. Any other driver, such as lib/pq, is slower. It also does not show that
// an operator has cancelled a commit's wait for the standby, and only its first connection
// is checked for a pooler that reads from a standby.
//
// # Roles, tx.Conn and large objects
//
// A method, or your WithTxContext function, may run SET LOCAL ROLE. That role needs no
// right on the store's table. This costs one round trip. Each process learns whether an
// operation sets a role at that operation's first commit. If only a later call sets a
// role, that call gets 503, and its retry works.
//
// tx.Conn() costs one round trip, and tx.LargeObjects() two. The store does not see their
// errors. So if one aborts the transaction, the caller gets 503. If you expect such an
// error, use a savepoint.
//
// # Failover
//
// If synchronous_standby_names is set, the store's writes and your methods' commits wait
// for the standby. They do so even if synchronous_commit is local or off. While the
// standby is down, calls get 503 and no leased method starts.
//
// Warning: Do not cancel or end a backend that is waiting for the standby. Its call gets
// 503, but a retry can then replay a result that only the primary has. A failover would
// lose that result. Bring the standby back instead.
//
// For the same reason, the store never cancels a waiting commit. Each one keeps its
// connection of the pool until the standby is back, and pool.Close waits for it. With a
// standby, a commit takes a round trip of its own.
//
// If the server is read-only, the call gets 503 before the method runs.
//
// # What callers share
//
// Under load, callers on pgx share round trips. No call waits for a timer, so a single
// caller is not slowed down.
//
//   - While two leased writes are in progress, further ones are collected. They are then
//     sent as one group, with one commit. Reads are grouped in the same way.
//   - When transactional calls are waiting for a connection, one round trip commits a call
//     and begins the next. Each call still has its own transaction. The store does not do
//     this in simple_protocol mode, with a synchronous standby, or above read committed.
//
// Shared work runs under no caller's context, so a query tracer does not show it under a
// request.
//
// Nothing is shared on NewSQL. Nothing is shared if the pool has a PrepareConn,
// BeforeAcquire or AfterRelease hook, because such a hook may prepare a connection for one
// caller. A batch call shares transactions in all of these cases.
//
// # Connections for leases
//
// A lease must be renewed even when slow queries fill the pool. On a pgx pool, the store
// opens up to two extra connections for that. On a *sql.DB, it reserves one while leases
// run. With a limit of one or two it reserves none, and a method whose renewal gets no
// connection is cancelled.
//
// # The protocol
//
// A transactional request makes as many round trips as it would without idemgen:
//
//  1. One batch: BEGIN; set local time limits; try the key's advisory lock; read its
//     record.
//  2. The method's own statements.
//  3. One batch: a plain INSERT of the finished record; COMMIT.
//
// The lock only gives duplicates a quick answer. The guarantee comes from the primary key:
// if another request finished first, the INSERT fails, and the COMMIT after it commits
// nothing. After any failure in step 3, the record is read again.
//
// Above read committed, any query starts the snapshot. So step 1 claims the key in a
// transaction of its own, keeps the lock for the session, and begins the method's
// transaction without a query. With a standby, COMMIT goes by itself (commit.go).
package pgstore
