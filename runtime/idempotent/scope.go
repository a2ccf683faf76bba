package idempotent

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// maxScopeLength keeps scope and key within what an index entry can hold.
const maxScopeLength = 1024

// EncodeScope returns the stored form of a keyspace, which may be empty, and
// the values of an operation's scopes, in their order in the annotation:
//
//	acme            scope=tenant
//	acme,42         scope=tenant,user
//	billing/acme    scope=tenant keyspace=billing
//	*               scope=global
//
// Each part is escaped with [url.PathEscape], which leaves UUIDs and numbers as
// they are.
func EncodeScope(keyspace string, values ...string) string {
	escaped := make([]string, 0, 4)
	for _, v := range values {
		escaped = append(escaped, url.PathEscape(v))
	}
	scope := strings.Join(escaped, ",")
	if len(values) == 0 {
		scope = "*"
	}
	if keyspace != "" {
		return url.PathEscape(keyspace) + "/" + scope
	}
	return scope
}

// A scopeSource is a [Scope] that is ready to use.
type scopeSource struct {
	Scope
	field fields.Text // if it is read from the request
}

// identify finds the scopes that come from the context.
func (c *call) identify(ctx context.Context) *Problem {
	c.scopes = c.room[:0]
	for _, s := range c.op.scopes {
		var value string
		if s.field == nil {
			var err error
			if value, err = s.Value(ctx); err != nil {
				return c.op.refusal(err, errScopeMissing.because(err))
			}
			if value == "" {
				return errScopeMissing.because(fmt.Errorf("scope %s is empty", s.Name))
			}
		}
		c.scopes = append(c.scopes, value)
	}
	return nil
}

// setScope gets the other scopes, which the caller names itself, from given, and
// encodes them all.
func (c *call) setScope(given func(scopeSource) string) *Problem {
	for i, s := range c.op.scopes {
		if s.field == nil {
			continue
		}
		if c.scopes[i] = given(s); c.scopes[i] == "" {
			// Unlike a missing sign-in, no retry of this request will mend it.
			return errRequestInvalid.saying(fmt.Errorf("the request gives no value for scope %s", s.Name))
		}
	}
	if c.id.Scope = EncodeScope(c.op.keyspace, c.scopes...); len(c.id.Scope) > maxScopeLength {
		return errScopeMissing.saying(fmt.Errorf("the caller's scope has %d bytes, and the limit is %d", len(c.id.Scope), maxScopeLength))
	}
	return nil
}

var errOpenScope = errors.New("a scope is read from the request, so any HTTP client could name another's; pass WithAuthorizer to check it")

// checkServable refuses to serve over HTTP what would trust the client's word.
func (op *operation) checkServable() error {
	if op.authorize == nil && slices.ContainsFunc(op.scopes, func(s scopeSource) bool { return s.field != nil }) {
		return errOpenScope
	}
	return nil
}
