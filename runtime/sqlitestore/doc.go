// Package sqlitestore keeps records in a SQLite file, for services on one
// machine. It serves leased and transactional methods, and needs no cgo.
//
// SQLite has one writer at a time, so transactional methods run one after
// another. Replays and look-ups do not wait for them.
//
// A wrapped call inside a transactional method is refused, because it would wait for that
// transaction. A long transaction delays the renewal of leases, so the default lease is
// the method's timeout plus 15 seconds.
//
// # Several processes
//
// Processes on one machine can share the file, but they do not see each other's open
// transactions.
//
//   - A duplicate request in another process waits for the writer.
//   - A look-up in another process says absent until the commit.
//   - If a process is paused while it writes, it stops all the others.
package sqlitestore
