// Package storage is the contract between the runtime and a store, for those who
// write a store or a decorator around one. A [Store] only persists, and package
// storetest checks that it does.
//
// # Writing a store
//
//  1. Implement storage.Store. Its four methods only read and write; they decide nothing.
//  2. For transactional methods, also implement storage.TxStore.
//  3. Run storetest.Run or storetest.RunTx on your store, as the stores here do. For
//     another query mode, DSN or pooler, Database.WireOnly runs only the tests that these
//     can change.
//
// The server must end a transaction that stays idle past TxOptions.Timeout, because a
// frozen process runs no timer. RunTx checks this on a second store, which Database.Reopen
// opens through a relay. The key must be free within ten seconds of the timeout. A store
// that cannot do this, such as SQLite, says why in WhyNoReopen.
//
// The other interfaces in package storage are optional. If your store wraps another store,
// it must have the methods of every optional interface that the inner store has.
// Implement:
//
//   - [ResumeStore] if the store can find records that are due; unknown=resume and
//     async=true need it.
//   - [FairStore] if it can list the records that wait, so that scopes take turns.
//   - [SplitStore] if it has several databases, and each must get its own workers.
//   - [SnapshotStore] if reserving a due record can make a running transaction fail.
//   - [LimitedStore] if the store has few connections, so calls must queue for them.
//   - [SingleWriter] if one transaction blocks every other write, so leases must be
//     longer.
//   - [CountingTx] if the transaction can count the method's statements.
//   - [PooledTx] if the transaction can name the pool that it came from.
//   - [HandoverStore] if a commit can also begin the next caller's transaction.
//   - [PeekStore] if a finished record can be read for less than Get or a refused claim
//     costs.
//   - [BatchStore] if one transaction can hold several keys of one scope, and commit all
//     of their records or none.
package storage
