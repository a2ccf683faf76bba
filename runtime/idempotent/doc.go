// Package idempotent is what a service that uses idemgen calls. For each call, a
// generated wrapper claims the key, compares the request's hash with the stored
// one, and either runs the method or replays its stored response.
//
// A method's signature chooses its guarantee. One that takes a transaction is
// transactional: its writes and its record commit together, exactly once. One
// that does not is leased: it runs at most once, and an attempt that may or may
// not have had its effect is held as [StateUnknown] until it is settled.
//
// # In a method
//
// Return a [*Problem] to answer with a 4xx that retries will replay, or wrap an
// error in [Retryable] to say that nothing happened. [ResponseHeader] and
// [SetStatus] shape the response. [DownstreamKey], [Step] and [TxStep] make effects in other
// systems safe to resume.
//
// # Around a method
//
// The generated constructor takes a [Store] and any [Option]. Direct calls return
// a [Result]; [IsFinal], [ErrInProgress], [ErrKeyReused] and [ErrOutcomeUnknown]
// tell a consumer whether to acknowledge, redeliver or set a message aside.
// [Settle] ends an unknown outcome.
//
// Packages middleware, grpcidem and connectidem protect code that has no
// annotations. They take the same stores and options.
package idempotent
