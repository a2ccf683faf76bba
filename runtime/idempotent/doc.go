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
//
// # When two requests are the same
//
// The wrapper compares the decoded values, by their SHA-256 hash. An interface counts by
// its dynamic value. Two requests are the same if they differ only in:
//
//   - the order of members or map entries, spacing, or escapes;
//   - a field that one omits and the other sends as its zero value;
//   - the spelling of a number in an any or a json.RawMessage, such as 1.50 and 15e-1;
//   - the time zone of one instant;
//   - a deploy between them that adds, reorders or renames Go fields, and keeps their
//     names on the wire.
//
// Any other difference in a value makes them different. This includes:
//
//   - another operation, or another path value;
//   - the order of a slice;
//   - null and a pointer to zero, or null and [];
//   - in a json.RawMessage field, null and a missing member;
//   - two different integers above 2^53;
//   - two values that marshal to the same output, such as two secrets that print as "***",
//     or "not given" and 0.
//
// The last case exists because a marshaller may hide a difference. If a marshaller's
// output does not decode to the same value, the wrapper compares the value's own fields,
// including unexported ones. It ignores locks and functions. If such a type has a cache
// field, tag that field idempotent:"-".
//
// # Validation
//
// The wrapper hashes the request both before and after its Validate method. A retry
// matches if either hash is the same. So Validate may normalise the request, or fill in a
// default, the current time or a random value. Downstream keys come from the request as it
// was sent. The annotated method may change the request freely.
//
// Validate can also fill a hashed field from one that is not hashed. So a retry that
// differs after Validate must also have the same values in the fields that are not hashed,
// or it gets 503. It also gets 503 if one of those is named like a secret, and there is no
// WithHashSecret. In both cases, leave the field that Validate fills out of the hash too.
//
// # Retries that are no longer valid
//
// A request that was valid at first may be invalid when it is retried, for example after a
// deploy. So the wrapper looks up the key before it refuses a request for its content. If
// the request is a retry of an accepted request, it gets that request's answer, or 503,
// instead of the 400. There are two exceptions, which are refused without a look-up: a
// body that is too large, and a body that is not well-formed JSON.
//
// # Reading an HTTP request
//
// The body is JSON in UTF-8. The wrapper reads it with encoding/json, or as protojson.
//
//   - The body may be absent, start with a byte-order mark, or have no Content-Type.
//   - An unknown member is refused, so that a misspelt amount cannot become zero.
//     AllowUnknownFields() turns this check off.
//   - As in encoding/json, the case of member names does not matter. If two members have
//     the same name, the last one counts.
//   - A number in an any arrives as a json.Number.
//   - The body cannot set a field that is tagged path, query or header.
//
// In the Idempotency-Key header, parameters after a quoted key are ignored: "abc";v=1 is
// the key abc. Without quotes, a semicolon is a part of the key. A key must not be only
// spaces.
//
// A proxy may join a header that was sent twice into "abc, abc". The server reads that as
// the key abc. If the comma has no space after it, the server does this only for keys of
// eight characters or more.
//
// # When the result cannot be saved
//
// If the store is down when a leased method returns, the wrapper keeps trying to save the
// result in the background, for up to a day.
//
//   - The caller gets the result without waiting for that, and no retry can run the method
//     in the meantime.
//   - If another attempt could still store a different answer, as under unknown=rerun, the
//     caller gets 503 instead.
//   - When 4,096 writes are waiting, new leased calls get 503.
//   - Shutdown keeps trying until its context ends. It then returns an error that says how
//     many results were lost.
package idempotent
