// Package bench_test times generated wrappers beside their alternatives. Run it
// with make bench, on a quiet machine.
//
// # The handlers
//
//   - Unprotected decodes the JSON, runs the same transaction, and encodes the result.
//   - Three commits is the usual design for idempotency keys, written with care, on a
//     table of the same shape. It commits an INSERT ... ON CONFLICT DO NOTHING, then the
//     business transaction, and then an UPDATE. Its replay is that insert and a SELECT.
//   - By hand is a handler with no wrapper, which sends the SQL through pgx.Batch. It has
//     no deadline, checks nothing and cannot replay. "The protocol by hand" locks, reads
//     and stores a record. "One more row by hand" only stores the record.
package bench_test
