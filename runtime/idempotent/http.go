package idempotent

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
)

// WithProblemWriter replaces the writer of HTTP errors, for an API with its own
// error format. Retry-After and Idempotent-Replayed are already set.
func WithProblemWriter(fn func(http.ResponseWriter, *http.Request, *Problem)) Option {
	return func(c *settings) error {
		c.HTTP.WriteProblem = fn
		return require(fn != nil, "WithProblemWriter: the function is nil")
	}
}

// WithConflictStatus sets the HTTP statuses of key-reused and in-progress. The
// defaults are 422 and 409.
//
// The IETF draft uses 409 for a request that is still running, and 422 for a key that was
// used with another payload. A client must react differently to the two: waiting solves
// the first, and never solves the second. Many clients retry every 409. If your API
// already answers 409 for a mismatch, pass 409 and 425. With 409 for both, clients must
// read the code.
func WithConflictStatus(mismatch, inProgress int) Option {
	return func(c *settings) error {
		c.HTTP.MismatchStatus, c.HTTP.InProgressStatus = mismatch, inProgress
		return require(min(mismatch, inProgress) >= 400 && max(mismatch, inProgress) <= 599, "WithConflictStatus: statuses must be 4xx or 5xx")
	}
}

// AllowUnknownFields ignores JSON members that the request type does not have.
// By default they are refused, so that a misspelt amount cannot become zero.
func AllowUnknownFields() Option {
	return func(c *settings) error {
		c.AllowUnknown = true
		return nil
	}
}

// WithMaxRequestBytes limits HTTP request bodies. The default is 1 MiB. It also sets
// the memory for the decoded bodies of calls in progress: 128 times the limit, and
// at least 128 MiB. A large body that does not fit waits as for [WithMaxRunning].
//
// Under a cap on memory, also set GOMEMLIMIT.
//
// A decoded body can take a hundred times its size. A body gets 503 at once if 128 MiB of
// bodies are already waiting. It gets 413 if it alone could take twice the memory for all
// decoded bodies. Only [WithWorkers] limits the stored requests that are decoded in the
// background.
func WithMaxRequestBytes(n int64) Option {
	return func(c *settings) error {
		c.HTTP.MaxRequest = n
		return require(n > 0, "WithMaxRequestBytes: the limit must be positive")
	}
}

var headerName = regexp.MustCompile(`^[[:alnum:]_.-]*$`)

// WithHeaderNames names the headers, or RPC metadata, that carry the key and mark a
// replay, for clients that know other names. An empty name changes nothing.
// Idempotency-Key is still read, and Idempotent-Replayed is still sent.
//
// The typed client and the OpenAPI document need no change. Two different keys in one
// request get key-invalid.
func WithHeaderNames(key, replayed string) Option {
	return func(c *settings) error {
		if !headerName.MatchString(key + replayed) {
			return fmt.Errorf("WithHeaderNames(%q, %q): a name has only letters, digits, '-', '_' and '.'", key, replayed)
		}
		c.HTTP.KeyHeader, c.HTTP.ReplayedHeader = key, replayed
		return nil
	}
}

var challenge = regexp.MustCompile(`^[[:graph:]][[:print:]]*$`)

// WithChallenge sends value, such as `Bearer realm="api"`, as the WWW-Authenticate
// header of each 401 [Problem] for which none has been set.
func WithChallenge(value string) Option {
	return func(c *settings) error {
		if c.HTTP.Challenge = value; !challenge.MatchString(value) {
			return errors.New("WithChallenge: the value must be printable ASCII, and start with a scheme such as Bearer")
		}
		return nil
	}
}
