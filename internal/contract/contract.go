// Package contract holds what the generator, the runtime and the client must
// agree on: header names, defaults, the wrapper's refusals and the rules for fields.
package contract

import "time"

// The names of HTTP headers.
const (
	KeyHeader      = "Idempotency-Key"
	ReplayedHeader = "Idempotent-Replayed"
)

// The defaults of annotations.
const (
	DefaultTTL     = 24 * time.Hour
	DefaultTimeout = 30 * time.Second
)

// AcceptedBody goes with the 202 of an async request. Its code tells a client to ask again.
const AcceptedBody = `{"code":"in-progress","detail":"The request is accepted. Send it again with the same key for its result."}`

// A Refusal is an answer that a wrapper gives in place of the method's.
type Refusal struct {
	Status       int
	Code, Detail string
}

// The refusals. Compare them by address.
var (
	KeyMissing        = &Refusal{400, "key-missing", "The request needs an idempotency key: over HTTP, the " + KeyHeader + " header."}
	KeyInvalid        = &Refusal{400, "key-invalid", "The idempotency key is not valid."}
	RequestInvalid    = &Refusal{400, "request-invalid", "The request is not valid."}
	ScopeMissing      = &Refusal{401, "scope-missing", "The caller could not be identified."}
	Forbidden         = &Refusal{403, "forbidden", "The caller may not do this."}
	InProgress        = &Refusal{409, "in-progress", "A request with this key is still running. Retry with the same key."}
	ResponseNotStored = &Refusal{410, "response-not-stored", "The request succeeded, but its response was not kept."}
	TooLarge          = &Refusal{413, "request-too-large", "The body is too large."}
	MediaType         = &Refusal{415, "unsupported-media-type", "The body must be sent as Content-Type: application/json, with no Content-Encoding."}
	KeyReused         = &Refusal{422, "key-reused", "This key was already used for a different request, which may have taken effect. Find out before you send it again under another key."}
	OtherOperation    = &Refusal{422, "key-reused", "This key was already used for another operation, which may have taken effect. Find out before you send it again under another key."}
	Internal          = &Refusal{500, "internal", "The request failed on the server."}
	OutcomeUnknown    = &Refusal{500, "outcome-unknown", "The request may or may not have taken effect. Do not repeat it under a new key."}
	Unavailable       = &Refusal{503, "unavailable", "The request could not be finished now. Retry with the same key."}
)
