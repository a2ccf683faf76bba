package idempotent

import "context"

// A Result is the answer to a direct call.
type Result[T any] struct {
	// Value is decoded from the stored JSON even the first time, so that every
	// caller sees the same.
	Value T
	// Replayed reports that the answer, be it a value or a final error, was
	// stored by an earlier call.
	Replayed bool
}

// Call runs the method, or replays its outcome, without HTTP. With keyfield=,
// key is ignored. Once the method has started, cancelling ctx does not stop it.
// Any error is a [*Problem].
func (m *Method[R, T]) Call(ctx context.Context, key string, req R) (Result[T], error) {
	r := m.op.watch(ctx, func(ctx context.Context, c *call) reply {
		if p := c.identify(ctx); p != nil {
			return reply{problem: p}
		}
		c.id.Key = key
		return m.serve(ctx, c, &req)
	})
	result := Result[T]{Replayed: r.replayed}
	if r.problem != nil {
		p := r.problem.filled()
		p.foreign = p.foreign || r.outcome == "" && !r.replayed
		return result, p
	}
	var err error
	result.Value, err = decode[T](r)
	return result, err
}

// serve is where HTTP and direct calls meet.
func (m *Method[R, T]) serve(ctx context.Context, c *call, req *R) reply {
	if p := admit(ctx, c, req); p != nil {
		return reply{problem: p}
	}
	return m.expand(ctx, c.execute(ctx, func(ctx context.Context) reply { return m.attempt(ctx, c, *req) }))
}
