// Package grpcidem protects the unary methods of a grpc-go server with idempotency
// keys, and gives a client's calls one key across retries.
//
// Streams are left alone. What this page says also holds for package connectidem.
//
// A status that a protected handler returns decides the outcome by its code. See [Own].
//
// # Keys and replays
//
//   - The key is the request's request_id field, as in AIP-155, or the metadata
//     idempotency-key. If a request has both, they must be equal.
//   - A retry must have the same method and the same content, apart from the key field and
//     a string request_id. It may come over another protocol.
//   - A replay has the header idempotent-replayed: true. On a Connect error, it is in
//     Meta(). WithHeaderNames adds other names.
//   - The client's deadline does not stop a handler that has started. Timeout does, after
//     30 seconds by default. A retry gets the result.
//   - The headers and trailers that a handler sets go to the first caller only.
//   - The response is stored in the protobuf wire format, so you can rename its fields.
//   - To settle a key, give the response as a message or in protojson. The record's label
//     is the method's name.
//   - An authorizer finds a grpcidem.Request in Access.Request, with the method and the
//     message.
//
// # Choosing the methods
//
// A name in Config.Methods that does not exist is an error. To run a request that has no
// key, without protection, as AIP-155 asks, set Config.NoKeyRun.
//
// Warning: A protected method refuses a request that has no key, even if it only reads.
// Leave such methods out of Methods, or give them option idempotency_level =
// NO_SIDE_EFFECTS. A method with that option is protected only if you name it.
//
// # What a method's status means
//
// docs/howto/rpc.md lists what each code does. An error that is not a status follows the
// rules of idempotent.Problem. If you have not mapped it, its text stays on the server.
// To make it final, register it with WithError.
//
// WithError and WithErrorMapper are applied first, also to a status. If neither maps it,
// its code decides. If an error wraps several answers, the outermost counts. A status
// from a scope function, the authorizer or Validate reaches the client only with Own. For
// idempotent.Retryable, the client gets UNAVAILABLE.
//
// A gRPC status is read under the interceptor of this package, and a Connect error under
// that of connectidem. An annotated method's statuses are read if its package imports
// google.golang.org/grpc/status or connectrpc.com/connect. If the statuses are made in
// another package, add a blank import of one of those. Elsewhere, only a status inside
// Own is read.
//
// # A status from another service
//
// Warning: Do not return another service's error unchanged after your method has had an
// effect. Its code describes that service's work, not yours. Map it to an answer of your
// own.
//
// Suppose that your method charges a card, and then the shipping service answers
// RESOURCE_EXHAUSTED. If idemgen took that code as your method's, the retry would charge
// the card again. But grpc-go and connect-go do not always show where a status came from.
// So idemgen uses these rules:
//
//   - The status certainly came from another service if it is a Connect wire error, or
//     another idemgen wrapper's answer. A transactional method is then rolled back, and
//     the client gets INTERNAL. A leased method's key becomes unknown.
//   - The status may have come from another service if the method has called a gRPC
//     service, or a call through our client interceptor has failed. A transactional
//     method is then rolled back, and the client gets the status, which is not stored. A
//     leased method's key becomes unknown.
//   - Otherwise the status seems to be the method's own, and its code decides. But a
//     leased method runs again only with unknown=rerun or unknown=resume.
//
// If a status is your method's own answer, return grpcidem.Own(err) or
// connectidem.Own(err). Then only its code counts. You need this in two cases:
//
//   - Your method declines a request after it has called another gRPC service.
//   - A leased method returns a code such as PERMISSION_DENIED, and you want the retry to
//     run.
//
// In the cases below, idemgen cannot see that an error came from another service, so the
// last rule applies. The error may be stored, but it causes no second effect under that
// key.
//
//   - The call was made with a context that does not come from the method's.
//   - A grpc-go call's metadata was replaced with metadata.NewOutgoingContext.
//   - A Connect client made the error by itself, as for a proxy's 403, or for a response
//     that it could not read.
//
// The client interceptor detects the last two, for every method on its connection.
//
// # What the client gets from idemgen
//
//   - in-progress is ABORTED, unavailable is UNAVAILABLE, and internal is INTERNAL. Send
//     the request again, with the same key.
//   - outcome-unknown is UNKNOWN. Send it again after the key is settled.
//   - scope-missing is UNAUTHENTICATED, and forbidden is PERMISSION_DENIED. Send it again
//     with other credentials.
//   - key-missing, key-invalid, key-reused and request-invalid are INVALID_ARGUMENT. Do
//     not send it again.
//   - response-not-stored is FAILED_PRECONDITION. The call succeeded, so do not send it
//     again.
//
// A Problem of your own gets the code that fits its HTTP status. A 4xx that fits none is
// FAILED_PRECONDITION.
//
// The message starts with the answer's name, as in key-reused: This key was…. The status
// also has a google.rpc.ErrorInfo with the domain idemgen, a reason such as KEY_REUSED,
// and the Problem's extensions as its metadata.
//
// An HTTP client of a method that returns a status gets a Problem with a code such as
// invalid-argument. Its member grpc-status holds the whole google.rpc.Status, in base64.
// If a code such as PERMISSION_DENIED is stored, its HTTP status is 409.
//
// # New fields
//
// Deploy a new request field to the server before clients send it. Until every server
// knows the field, a retry that has it gets a replay or UNAVAILABLE. That is because a
// server may be unable to compare it with the first request:
//
//   - In the wire format, an unknown map looks like a list, and its entries come in any
//     order.
//   - Connect drops unknown fields from JSON before idemgen sees the request. So it does
//     not notice if two requests differ only in those.
package grpcidem
