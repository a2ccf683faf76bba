// Package middleware protects plain HTTP handlers with idempotency keys, either
// as a func(http.Handler) http.Handler or through generated code.
//
// The handler's response is held back until it is stored. The status that it writes
// decides the outcome: below 400 and final 4xx statuses are replayed, 401, 403, 425 and
// 429 let the retry run, and 408 and 5xx count as an error. A 307 or 308, a 4xx with
// Retry-After and a router's own refusal leave the key free.
//
// A handler has not finished if it writes an error status after a success, writes less
// than its Content-Length, or writes nothing before its timeout. That counts as a 500.
//
// # What makes two requests the same
//
// The wrapper compares the method, path, query, media type and body. It ignores the host
// and the other headers.
//
// A retry may change:
//
//   - In JSON: member order, spacing, escapes, a byte-order mark.
//   - In a form, or the query: the order of different names, escapes.
//   - In multipart: the boundary, the order of different names.
//   - In gzip or deflate, up to 1 MiB of content: the compression, and what the items
//     above allow.
//   - In gzip or deflate, up to 32 MiB of content: only the compression.
//
// With another compression, JSON that repeats a member, or any other content, a retry
// must have the same bytes.
//
// A request gets 400, and does not use up its key, in these cases:
//
//   - Its body is not what its Content-Type says.
//   - Outer middleware has read its body and has not put it back.
//
// To raise the limit on the body's size, use WithMaxRequestBytes.
//
// # Limits
//
//   - The wrapper sends the response only after it has stored it. So do not protect event
//     streams or WebSockets. Flushing and hijacking return an error that wraps
//     http.ErrNotSupported.
//   - Trailers are dropped.
//   - The handler starts with empty response headers. Headers that outer middleware set
//     are sent, but the handler cannot read them.
//   - The handler does not see Accept-Encoding, because the stored response must suit
//     every client. Compress in outer middleware.
//
// # Protecting a whole router
//
// During a deploy, a request may reach an instance that does not have its route yet. That
// instance must not store its 404, or every retry would get the 404 too. So when the
// router itself refuses a request, the key stays free. A 404 from a handler is stored and
// replayed.
//
// The refusals of ServeMux, chi and gin are recognised, even if the router is nested or
// behind other middleware. For others, see [NoRoute]. A refusal is a missing route, a
// wrong method, or a redirect to the clean path.
//
// Middleware that buffers the response, such as http.TimeoutHandler, hides who wrote a
// 404. Put it outside middleware.New. Otherwise the router's 404 is stored and replayed.
// With NewTransactional, it may be on either side.
package middleware
