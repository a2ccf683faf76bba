package gen

import (
	"context"
	"slices"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// CallAll is [Method.Call] for each of reqs, in order, for a method with keyfield=.
// Neighbours in one scope share a transaction.
func (m *Method[R, T]) CallAll(ctx context.Context, reqs []R) []idempotent.BatchResult[T] {
	results := make([]idempotent.BatchResult[T], 0, len(reqs))
	for part := range slices.Chunk(reqs, engine.MaxShared) {
		for _, a := range m.serveAll(ctx, part) {
			value, err := answer.Decode[T](m.codec, a)
			results = append(results, idempotent.BatchResult[T]{Value: value, Replayed: a.Replayed, Err: err})
		}
	}
	return results
}

// serveAll is [Method.serve] with one visit to the engine for all.
func (m *Method[R, T]) serveAll(ctx context.Context, reqs []R) []answer.Answer {
	calls, items, answers := make([]call[R, T], len(reqs)), make([]engine.Item, len(reqs)), make([]answer.Answer, len(reqs))
	refusals := make([]*problem.Problem, len(reqs))
	var admitted []*engine.Item
	for i := range reqs {
		c, item := &calls[i], &items[i]
		c.method, c.req, item.Context = m, reqs[i], ctx
		if m.wrapper.config.Observe != nil {
			var done func(*answer.Answer)
			item.Context, done = c.observe(ctx)
			defer done(&answers[i])
		}
		defer c.identity.Release()
		if item.Request, refusals[i] = c.prepare(item.Context, func(*call[R, T]) *problem.Problem { return nil }); c.admitted {
			item.Request.Repeatable = c.takeSnapshot()
			admitted = append(admitted, item)
		}
	}
	m.wrapper.engine.DoAll(admitted)
	for i := range calls {
		c, item := &calls[i], &items[i]
		c.reply = item.Reply
		answers[i] = c.answer(item.Context, item.Request, refusals[i])
	}
	return answers
}
