// Package guarantees_test runs generated wrappers over real HTTP, processes and stores.
//
// The cases of outage and overload below run on generated wrappers with the default
// options. Each runs on pgx, its database/sql driver, lib/pq, MariaDB and SQLite. The
// first three also run on Redis. SQLite has no server to stop, so a trigger refuses its
// writes instead.
//
//   - 50 calls finish while the store is down, and 5,000 others are refused. All 50 replay
//     afterwards. With no traffic, the store is tried at most 50 times a second.
//   - Shutdown with 200 unsaved results, and the store down for 3 s more. It waits, and
//     all 200 replay. If its context ends first, its error gives the count.
//   - 5,000 calls at once on a pool of 10, whose callers leave after 2 s. At most 256 run
//     at once, those still waiting are dropped, and no key is unknown.
//   - 32 transactional calls at once that also read through the pool. All finish. In a
//     separate test, a call that hangs past its timeout gives its connection back.
package guarantees_test
