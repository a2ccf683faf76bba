package gen

import (
	"context"
	"reflect"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/answer"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

// This file is all that package batch needs of a method.

// A Pending is a direct call up to its visit to the engine.
type Pending[T any] struct {
	Context  context.Context
	Request  engine.Request
	Admitted bool // the engine is to answer it
	// Value returns the request that the method gets, after making that zero if reset is set.
	Value func(reset bool) reflect.Value
	// Finish must be called once, with the engine's reply if the call was admitted.
	Finish func(engine.Reply) idempotent.BatchResult[T]
}

// Engine returns the one that runs the method, and the method's operation there.
func (m *Method[R, T]) Engine() (*engine.Engine, *engine.Operation) {
	return m.wrapper.engine, m.operation
}

// Prepare is the first half of [Method.Call], for a method with keyfield=.
func (m *Method[R, T]) Prepare(ctx context.Context, req R) Pending[T] {
	c, done := &call[R, T]{method: m, req: req}, func(*answer.Answer) {}
	if m.wrapper.config.Observe != nil {
		ctx, done = c.observe(ctx)
	}
	request, refusal := c.prepare(ctx, func(*call[R, T]) *problem.Problem { return nil })
	return Pending[T]{ctx, request, c.admitted, func(reset bool) reflect.Value {
		if reset {
			c.req = *new(R)
		}
		return m.allocate(&c.req).Elem()
	}, func(reply engine.Reply) idempotent.BatchResult[T] {
		defer c.release()
		c.reply = reply
		a := c.answer(ctx, request, refusal)
		done(&a)
		value, err := answer.Decode[T](m.codec, a)
		return idempotent.BatchResult[T]{Value: value, Replayed: a.Replayed, Err: err}
	}}
}
