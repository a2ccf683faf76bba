package idempotent

import (
	"context"
	"time"
)

// A Status is where a key stands, for a caller who asks.
type Status[T any] struct {
	// State is [StateRetryable] only if some steps are finished. A key whose
	// attempt had no effect at all is [StateAbsent].
	State State
	// Value is the result, if State is [StateCompleted] and Err is nil. A failed
	// [Response] is here too.
	Value T
	// Err is what a retry would return if State is [StateFailed], or
	// [ErrResponseNotStored] for a completed call whose result was not kept.
	Err error

	// The times are zero when there is no record, as for a running transactional call.
	CreatedAt time.Time
	UpdatedAt time.Time
	ExpiresAt time.Time // the end of retention; zero until there is one
}

// Lookup reads a key's status under the caller's scope and the authorizer. It
// neither claims the key nor disturbs a running call. A key that another
// operation has used gives [ErrKeyReused]. fieldScopes are the values of the
// scopes that a call reads from its request, in order.
func (m *Method[R, T]) Lookup(ctx context.Context, key string, fieldScopes ...string) (Status[T], error) {
	status, r, p := m.lookup(ctx, key, func(scopeSource) (value string) {
		if len(fieldScopes) > 0 {
			value, fieldScopes = fieldScopes[0], fieldScopes[1:]
		}
		return value
	})
	if p != nil {
		return status, p.filled()
	}
	if r.problem != nil {
		status.Err = r.problem.filled()
		return status, nil
	}
	status.Value, status.Err = decode[T](r)
	return status, nil
}

func (m *Method[R, T]) lookup(ctx context.Context, key string, given func(scopeSource) string) (s Status[T], stored reply, p *Problem) {
	c := &call{op: m.op, id: ID{Key: key}}
	defer func() { c.reportAnswer(ctx, p) }()
	view, p := c.inspect(ctx, given)
	if p != nil {
		return s, stored, p
	}
	s.State = view.State()
	if view.recorded() == StateAbsent {
		return s, stored, nil
	}
	switch s.State {
	case StateRetryable:
		if d, err := m.op.unpack(c.id, view.Record); err == nil && len(d.Steps) == 0 {
			return Status[T]{State: StateAbsent}, stored, nil
		}
	case StateCompleted, StateFailed:
		if stored = m.expand(ctx, c.replay(view.Record)); stored.problem != nil && stored.problem.passing {
			return Status[T]{}, reply{}, stored.problem
		}
		s.ExpiresAt = view.Record.ExpiresAt
	}
	s.CreatedAt, s.UpdatedAt = view.Record.CreatedAt, view.Record.UpdatedAt
	return s, stored, nil
}

// inspect returns the view of c's key, if the caller may see it.
func (c *call) inspect(ctx context.Context, given func(scopeSource) string) (view View, p *Problem) {
	if p = c.identify(ctx); p != nil {
		return view, p
	}
	if p = c.setScope(given); p != nil {
		return view, p
	}
	if p = c.op.needKey(c.id.Key); p != nil {
		return view, p
	}
	if c.op.authorize != nil {
		if p = c.op.permit(ctx, Access{Operation: c.op.name, ID: c.id, Scopes: c.scopes}); p != nil {
			return view, p
		}
	}
	view, err := c.op.glance(ctx, c.id)
	if err != nil {
		return view, errUnavailable.because(err)
	}
	// The authorizer agreed to this operation, not to another's response.
	if view.recorded() != StateAbsent && view.Record.Operation != c.op.name {
		return View{}, errKeyReused
	}
	return view, nil
}
