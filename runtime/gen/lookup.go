package gen

import (
	"context"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// Lookup reads a key's status under the caller's scope and the authorizer. It
// neither claims the key nor disturbs a running call. fieldScopes are the values
// of the scopes that a call reads from its request, in order.
func (m *Method[R, T]) Lookup(ctx context.Context, key string, fieldScopes ...string) (idempotent.Status[T], error) {
	s, stored, p := m.lookup(ctx, key, func(int) (value string) {
		if len(fieldScopes) > 0 {
			value, fieldScopes = fieldScopes[0], fieldScopes[1:]
		}
		return value
	})
	if p != nil {
		return idempotent.Status[T]{}, problem.Filled(p)
	}
	value, err := answer.Decode[T](m.codec, stored)
	return idempotent.Status[T]{State: s.State, Value: value, Err: err, CreatedAt: s.CreatedAt, UpdatedAt: s.UpdatedAt, ExpiresAt: s.ExpiresAt}, nil
}

func (m *Method[R, T]) lookup(ctx context.Context, key string, scope func(i int) string) (s engine.Status, stored answer.Answer, p *problem.Problem) {
	c := &call[R, T]{method: m, id: idempotent.ID{Key: key}}
	defer func() { c.log(ctx, p) }()
	if p = c.identify(ctx); p == nil {
		p = c.setScope(scope)
	}
	if p == nil {
		p = c.checkKey()
	}
	if p == nil && m.wrapper.config.Authorize != nil {
		p = c.authorize(ctx, nil)
	}
	if p != nil {
		return s, stored, p
	}
	s, reply := m.wrapper.engine.Lookup(ctx, m.op.Name, c.id)
	if stored = m.rebuild(ctx, m.rules.To(reply, stored)); reply.Refusal != nil || problem.Refuses(stored.Problem, contract.Unavailable) {
		p = stored.Problem
	}
	return s, stored, p
}
