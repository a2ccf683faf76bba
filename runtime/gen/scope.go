package gen

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// maxScopeLength keeps scope and key within what an index entry can hold.
const maxScopeLength = 1024

// identify finds the scopes that come from the context.
func (c *call[R, T]) identify(ctx context.Context) *problem.Problem {
	c.scopes = c.room[:0]
	for _, s := range c.method.op.Scopes {
		var value string
		if s.Field == "" {
			var err error
			if value, err = s.Value(ctx); err != nil {
				return c.method.rules.Errors.Refusal(err, problem.New(contract.ScopeMissing, err))
			}
			if value == "" {
				return problem.New(contract.ScopeMissing, fmt.Errorf("scope %s is empty", s.Name))
			}
		}
		c.scopes = append(c.scopes, value)
	}
	return nil
}

// setScope gets the other scopes, which the caller names itself, by their index
// from given, and encodes them all.
func (c *call[R, T]) setScope(given func(i int) string) *problem.Problem {
	for i, s := range c.method.op.Scopes {
		if s.Field == "" {
			continue
		}
		if c.scopes[i] = given(i); c.scopes[i] == "" {
			// Unlike a missing sign-in, no retry of this request will mend it.
			return invalid(fmt.Errorf("the request gives no value for scope %s", s.Name))
		}
	}
	if c.id.Scope = idempotent.EncodeScope(c.method.op.Keyspace, c.scopes...); len(c.id.Scope) > maxScopeLength {
		return problem.Saying(contract.ScopeMissing, fmt.Errorf("the caller's scope has %d bytes, and the limit is %d", len(c.id.Scope), maxScopeLength))
	}
	return nil
}

func (m *Method[R, T]) hasFieldScope() bool {
	return slices.ContainsFunc(m.op.Scopes, func(s Scope) bool { return s.Field != "" })
}

// checkServable refuses to serve over HTTP what would trust the client's word.
func (m *Method[R, T]) checkServable() error {
	if m.wrapper.config.Authorize == nil && m.hasFieldScope() {
		return errors.New("a scope is read from the request, so any HTTP client could name another's; pass WithAuthorizer to check it")
	}
	return nil
}
