// Package mysqlstore keeps records in MySQL 8.0 or MariaDB 10.6 and later, for
// leased and transactional methods. It works through github.com/go-sql-driver/mysql.
//
// Create the table with [Store.Migrate], idemctl migrate, or the migration that
// idemgen -sqlc writes. It is in the database that the DSN names.
//
// The store needs no parameter in the DSN, not even parseTime.
//
// # What the server needs
//
// The store refuses a server whose settings differ from this list. Migrate then fails, new
// calls get 503, and the error names the setting. While the store is in use, it checks the
// settings again every second. idemctl makes the same check.
//
//   - innodb_flush_log_at_trx_commit: 1, or 3 on MariaDB.
//   - sync_binlog, if the binary log is on: 1.
//   - binlog_format, if the binary log is on: ROW or MIXED.
//   - max_allowed_packet: 8M or more.
//   - read_only, innodb_read_only, transaction_read_only: OFF.
//   - completion_type: NO_CHAIN.
//   - wsrep_on (Galera): OFF.
//   - group_replication_single_primary_mode, if the plugin is loaded: ON.
//   - version: not that of Vitess or TiDB.
//   - the engine of idempotency_records: InnoDB.
//
// A stored result takes twice its size in a packet. If you raise WithMaxStoredBytes, raise
// max_allowed_packet too. A result that does not fit is sent once, and retries get
// response-not-stored.
//
// # Transactions
//
// A call takes three round trips beside the method's own. A statement that could commit
// unseen, such as CALL or SET, takes three more. MySQL has no time limit for a write, so
// the store kills the session of a call that has timed out. If its process is paused, the
// key stays locked until that write ends. MariaDB ends it by itself.
//
// # Sharing the pool
//
// While calls keep coming, the store keeps a connection for up to a quarter of a second.
// It restores the connection's settings before the pool gets it back. It keeps none from a
// pool of one or two, where each call takes more round trips. Under load, retries share
// their reads, and leased writes share statements and commits.
//
//   - The store always uses the database that its first connection had, even if you later
//     send USE.
//   - If your code leaves a transaction open on a connection, the store rolls it back
//     before it uses that connection.
//   - Do not leave SET timestamp on a connection, or put it in the DSN. Records expire by
//     that clock.
//   - Do not keep rows of idempotency_records locked. On MySQL, the writes that share a
//     statement with such a row wait for it.
//
// A running call holds a GET_LOCK lock. So a proxy must keep each connection on one
// session of the primary, and send no read to a replica. ProxySQL, other proxies, and
// group replication with a single primary are not tested.
//
// A lease must be renewed even when slow queries fill the pool. So the store reserves one
// connection while leases run. From a pool of one or two it reserves none, and a method
// whose renewal gets no connection is cancelled.
//
// # Failover
//
// Warning: Replication is asynchronous by default, so a failover can lose a claim, and a
// leased method can then run twice. Use semi-synchronous replication.
//
// With the settings below, no method starts and no result is reported until a replica has
// received the write. While no replica answers, new calls get 503. The store does not
// check these settings.
//
// These are MariaDB's names for the settings. MySQL spells master as source, and slave as
// replica.
//
//   - rpl_semi_sync_master_wait_point: AFTER_SYNC, which is not MariaDB's default.
//     Otherwise, a retry can replay a result that no replica has.
//   - rpl_semi_sync_master_timeout: so high that it never passes. Otherwise, the server
//     stops waiting after 10 seconds, and tells no client.
//   - rpl_semi_sync_master_wait_no_slave: ON, the default. Otherwise, the server stops
//     waiting when the last replica disconnects.
//
// Do not KILL a commit that is waiting for the replica. The server then shows it to
// others, and a failover would lose it.
//
// Promote the replica that has received the most, after it has applied its relay log. Do
// not bring a crashed primary back as the primary without its replicas, because it can
// hold commits that they never received.
//
// # The table
//
//   - The three times are BIGINT Unix microseconds, so no time zone changes them. Read one
//     with FROM_UNIXTIME(created_at / 1000000).
//   - Text columns are VARBINARY, so keys that differ in case or in trailing spaces stay
//     different.
//   - key is a reserved word. Write it in backticks.
//
// # The protocol
//
// MySQL has no lock or setting that ends with a transaction. So the store sets a session
// up once, with time limits and autocommit off, and keeps it while calls keep coming
// (session.go). A call then sends:
//
//  1. An INSERT of the claim, which also takes a named lock. Duplicates test that lock, so
//     they do not wait for the row. If a stored procedure commits, it commits this claim
//     too, and the key never runs again.
//  2. The method's own statements.
//  3. An UPDATE of the claim to the finished record, which also frees the lock.
//  4. COMMIT.
package mysqlstore
