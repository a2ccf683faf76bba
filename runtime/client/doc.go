// Package client calls HTTP APIs that take an Idempotency-Key. [Do] gives a request
// one key and retries under it, by means of a [Transport]. [Client] is what the
// typed clients of idemgen -client are built on.
//
// # Quotes
//
// The IETF draft asks for quotes around a key, but some servers treat the quotes as a part
// of the key. So:
//
//   - If Do makes the key, it sends it in quotes, and returns it to you without them. If
//     you pass that key again, Do quotes it again.
//   - If you make the key, Do sends it exactly as you set it.
//   - The typed client quotes every key.
//
// # Retries
//
// [Transport] lists what is retried. A response that is cut short within its first MiB is
// retried too. These are not: a bad scheme, port or header, a refused certificate, a host
// name that does not exist at the first attempt, and any other answer, such as
// request-invalid or a plain 500.
//
// Between attempts the transport waits for Retry-After, plus a back-off with jitter that
// doubles from 100 ms up to 5 s. The ResponseHeaderTimeout of Transport.Base limits one
// attempt. The transport gives up a little before http.Client.Timeout: by a tenth of that
// timeout, and by at most 250 ms.
//
// It polls an async=true method until it has the result. If the method may take more than
// a minute, raise Transport.MaxElapsed. When the time runs out, the last response is a
// 202. The work continues on the server, and a later call with the same key gets the
// result.
//
// The typed client wraps the transport of your http.Client in a [Transport], unless it
// already is one.
//
// The transport is not suitable for streams. It reads into memory the first MiB of a
// response, and any request body without GetBody.
//
// # Calls from a protected method
//
// Do, the transport, the typed client and the RPC interceptors never use the key of the
// call that you are serving. If you forward it in a header or a field, they remove it. If
// the call needs a key and has no other, it fails and is not sent. Other clients, and RPC
// methods that are not in ClientConfig.Methods, send whatever you forward.
//
// # Errors of the typed client
//
//   - When the server refuses a request, the error is an *idempotent.Problem. errors.Is
//     matches the runtime's errors and your own Problem variables. idempotent.IsFinal
//     works as it does on the server.
//   - An error that the server registered with WithError arrives as its status and code.
//   - If the call's error is not final, it is wrapped in an UnresolvedError. This includes
//     a refusal with Retry-After. It also includes an answer that a proxy may have sent:
//     one without a problem code, or one that is neither a replay nor
//     application/problem+json.
//   - If an async=true method is not done in time, the UnresolvedError matches
//     idempotent.ErrInProgress.
//
// # Requests and results of the typed client
//
//   - Path, query and header fields go where their tags say, and not in the body.
//   - You must set a keyfield= field yourself.
//   - The client refuses to send a request if JSON would lose a part of it, such as a
//     map[string]big.Int.
//   - A number in an any arrives as a json.Number, as in a direct call.
//   - A route without a method is sent as POST. A route's host is ignored.
//   - Plain handlers and methods with decode= get no client method, because the generator
//     does not know their bodies.
package client
