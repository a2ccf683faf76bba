// Package served keeps the key of the call being served out of the calls that its method
// makes. Two of those would share it, and the second would get the answer to the first.
package served

import (
	"context"
	"errors"

	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/httpx"
)

// ErrKey refuses an outgoing call that has no other key. A random one would not do in
// its place, because the method may run again.
var ErrKey = errors.New("the outgoing call has the idempotency key of the call being served, and was not sent; " +
	"give each outgoing call its own key, from idempotent.DownstreamKey")

// IsKey reports whether text, a key or a header's value, is the key of a call that ctx serves.
func IsKey(ctx context.Context, text string) bool {
	c := engine.From(ctx)
	return c != nil && (c.HasKey(text) || c.HasKey(KeyIn(text)))
}

// KeyIn returns the key that a server reads from a header's value, or the value if
// a server would refuse it.
func KeyIn(value string) string {
	key, refusal := new(httpx.Config).Key(func(string) []string { return []string{value} })
	if refusal != nil {
		return value
	}
	return key
}
