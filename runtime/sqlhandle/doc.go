// Package sqlhandle lets code that was written for a [*sql.DB] take part in a call's
// transaction: sqlc, GORM, sqlx, bun, ent, or plain SQL.
//
// # What changes inside a call
//
// A call has one transaction and one connection. Where that would change what your code
// does, you get an error:
//
//   - If your code writes or begins with context.Background(), as GORM does without
//     WithContext: pass the call's context. The handle cannot see this mistake in a
//     goroutine that the method starts. A plain SELECT is let through to the pool.
//   - If your code calls BeginTx with an isolation level that the call cannot give: set
//     Config.Isolation or isolation=.
//   - If your code reads in a transaction of its own, under repeatable read (MySQL's
//     default), from a snapshot that an earlier read has started: choose serializable, or
//     read-committed if the code needs no snapshot or gap lock. On MySQL, FOR UPDATE
//     works too.
//   - If your code writes or locks elsewhere while one of its transactions is open, either
//     between that one's read and its write, or before its rollback: end the transaction
//     first. Run such transactions one after another, not in several goroutines.
//   - If your code rolls a transaction back while one that it began later is open, even if
//     both only read: end the later one first.
//   - If your code continues after a failed statement on PostgreSQL, or after a deadlock:
//     run the statement in a savepoint, or return the error.
//   - If your code on pgx sends a statement while rows are open: close the rows first. On
//     database/sql this works: the handle reads the open rows into memory.
//   - If your code uses the context after the handler returns: finish the work in the
//     handler.
//   - If your code uses a handle on a pool that is not the store's: use a plain pool. Do
//     the same for a write that is meant to stay outside the call. It is not protected.
//
// SET LOCAL lasts until the call commits, and deferred constraints are checked then. A
// transaction that your code leaves open is rolled back. An AfterCommit function is
// dropped if its savepoint is rolled back. If a call succeeds without using its
// transaction, the wrapper logs an error and counts it.
//
// This whole section also holds for package pgxhandle.
//
// # Outside a call
//
// Outside a call, the handle behaves as the pool does, with these exceptions:
//
//   - Set limits on the pool. Only SetMaxOpenConns is passed on from the handle.
//   - Use the pool for Stats, for Conn.Raw, and for a driver's own ways of scanning from
//     Go 1.27 on.
//   - To use a *sql.Stmt in a method's *sql.Tx, prepare it on the handle that the store
//     has.
package sqlhandle
