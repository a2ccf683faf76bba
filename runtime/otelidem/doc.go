// Package otelidem reports to OpenTelemetry. [NewObserver] counts, times and
// traces calls, and [WatchStore] adds gauges of the records that need an operator.
//
// A metric's only labels are operation and outcome. No key, scope, request or
// error text is reported; a span carries the key's digest, as log lines do.
//
// # Calls
//
// The package uses the global providers, unless you pass [WithMeterProvider] and
// [WithTracerProvider]. In Prometheus, the series idempotent_calls_total and the
// histogram idempotent_call_duration_seconds have the labels operation and outcome; see
// idempotent.Outcome. An attempt in the background counts as a call.
// idempotent_transactions_unused_total counts, by operation, the calls that succeeded
// without using the transaction in their context: with tx=, or under the transactional
// middleware or interceptors. All the methods behind one RPC interceptor count as one
// operation, which is its Config.Name.
//
// # Gauges
//
// [WatchStore] lists the gauges. In Prometheus, their names have underscores, and that of
// the backlog's age ends in _seconds.
//
//   - An operation's gauges appear when it has its first unresolved record.
//   - SQL stores count from an index. On Redis, counting scans all keys, so call
//     WatchStore in only one or two instances.
//   - PostgreSQL hides the age of another role's transactions, except from members of
//     pg_read_all_stats. WatchStore then times each one from when it first saw it. It
//     leaves out idempotent_transactions_stuck while it cannot tell.
//
// # Spans
//
// Each call is also a span, named after its operation. The span of an attempt in the
// background links to the span of the call that stored the request.
package otelidem
