package idempotent

import (
	"context"
	"fmt"
)

// A transaction is a store's Tx that a method is using.
type transaction[TX any] struct {
	*call
	tx   Tx[TX]
	hold hold
}

func begin[TX any](ctx context.Context, c *call, store TxStore[TX], o TxOptions) (*transaction[TX], error) {
	ctx, cancel := c.op.storeContext(ctx)
	defer cancel()
	tx, err := store.Begin(ctx, o)
	return &transaction[TX]{call: c, tx: tx}, err
}

// mark returns the context for code that runs inside the transaction.
func (t *transaction[TX]) mark(ctx context.Context) context.Context {
	t.hold.call, t.hold.parent = t.call, holdFrom(ctx)
	return context.WithValue(ctx, holdKey{}, &t.hold)
}

func (t *transaction[TX]) run(ctx context.Context, method func(context.Context, TX) product) outcome {
	ctx, cancel := context.WithTimeout(t.mark(ctx), t.op.timeout)
	defer cancel()
	o := t.call.run(ctx, func(ctx context.Context) product { return method(ctx, t.tx.Handle()) })
	switch completed := o.record.State == StateCompleted; {
	case isTransient(o.cause):
		return outcome{reply: unavailable(o.cause)}
	case completed && o.cause != nil: // a result that can be neither stored nor sent
		return uncertain(o.cause)
	case completed && ctx.Err() != nil:
		return uncertain(fmt.Errorf("the method ran past its timeout: %w", ctx.Err()))
	}
	return o
}

// end commits a success with w, and rolls back anything else.
func (t *transaction[TX]) end(ctx context.Context, o *outcome, w *Write) error {
	if o.record.State == StateCompleted {
		return t.commit(ctx, w)
	}
	return t.rollback(ctx)
}

func (t *transaction[TX]) commit(ctx context.Context, w *Write) error {
	t.hold.ended.Store(true)
	ctx, cancel := t.op.storeContext(ctx)
	defer cancel()
	return t.tx.Commit(ctx, w)
}

func (t *transaction[TX]) rollback(ctx context.Context) error {
	t.hold.ended.Store(true)
	ctx, cancel := t.op.storeContext(ctx)
	defer cancel()
	return t.tx.Rollback(ctx)
}

// abandon is deferred, to cover early returns and runtime.Goexit.
func (t *transaction[TX]) abandon(ctx context.Context) {
	if !t.hold.ended.Load() {
		_ = t.rollback(ctx) // a failed rollback commits nothing either
	}
}
