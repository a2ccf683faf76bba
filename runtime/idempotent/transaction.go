package idempotent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
)

// A transaction is a store's Tx that a method is using.
type transaction[TX any] struct {
	*call
	tx   Tx[TX]
	hold hold
}

func begin[TX any](ctx context.Context, c *call, store TxStore[TX], o TxOptions) (*transaction[TX], error) {
	ctx = c.op.storeContext(ctx)
	tx, err := store.Begin(ctx, c.id.Scope, o)
	return &transaction[TX]{call: c, tx: tx}, err
}

// enter returns the context for code that runs inside the transaction.
func (t *transaction[TX]) enter(ctx context.Context) (context.Context, error) {
	t.hold.Context, t.hold.call, t.hold.parent, t.hold.tx = ctx, t.call, holdFrom(ctx), t.tx
	ctx = &t.hold
	if prepare, ok := t.op.txContext.(txContextFunc[TX]); ok {
		return prepare(ctx, t.tx.Handle())
	}
	return ctx, nil
}

func (t *transaction[TX]) run(ctx context.Context, method func(context.Context, TX) product) ending {
	ctx, cancel := context.WithTimeout(ctx, t.op.timeout)
	defer cancel()
	e := t.call.run(ctx, func(ctx context.Context) product {
		ctx, err := t.enter(ctx)
		if err != nil {
			return product{err: err}
		}
		return method(ctx, t.tx.Handle())
	})
	switch completed := e.draft.state == StateCompleted; {
	case isTransient(e.cause):
		return ending{reply: unavailable(e.cause)}
	case completed && e.cause != nil: // a result that can be neither stored nor sent
		return uncertain(e.cause)
	case completed && ctx.Err() != nil:
		return uncertain(fmt.Errorf("the method ran past its timeout: %w", ctx.Err()))
	}
	return e
}

func (t *transaction[TX]) commit(ctx context.Context, w *Write) error {
	t.hold.ended.Store(true)
	ctx = t.op.storeContext(ctx)
	err := t.tx.Commit(ctx, w)
	t.hold.committed = err == nil
	return err
}

func (t *transaction[TX]) rollback(ctx context.Context) error {
	t.hold.ended.Store(true)
	ctx = t.op.storeContext(ctx)
	return t.tx.Rollback(ctx)
}

// close is deferred, so that it covers early returns and runtime.Goexit. It
// rolls back what is still open, and runs the hooks of what has committed.
func (t *transaction[TX]) close(ctx context.Context) {
	if !t.hold.ended.Load() {
		_ = t.rollback(ctx) // a failed rollback commits nothing either
	}
	hooks := t.hold.pending()
	if !t.hold.committed || len(hooks) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, t.op.timeout)
	defer cancel()
	for _, hook := range hooks {
		if err := protect(func() { hook(ctx) }); err != nil {
			t.report(ctx, slog.LevelError, "idempotent: an AfterCommit function failed", err)
		}
	}
}

type txContextFunc[TX any] func(context.Context, TX) (context.Context, error)

// WithTxContext calls fn at the start of each transaction that a method or a
// [TxStep] is given, and uses the context that it returns. It is the place to
// put the transaction where repositories look for it, or to set row-level
// security. An error counts as the method's.
func WithTxContext[TX any](fn func(context.Context, TX) (context.Context, error)) Option {
	return func(c *config) error {
		if _, ok := c.store.(TxStore[TX]); !ok {
			return fmt.Errorf("WithTxContext: a %T has no transaction that fits a %T", c.store, fn)
		}
		c.txContext = txContextFunc[TX](fn)
		return require(fn != nil, "WithTxContext: the function is nil")
	}
}

// KeepWrites makes a transactional method's final error commit its writes
// instead of undoing them, as a declined payment commits its audit row. It
// changes nothing about an error that is not final. KeepWrites(nil) is nil.
func KeepWrites(err error) error {
	if err == nil {
		return nil
	}
	return keepWritesError{err}
}

type keepWritesError struct{ error }

func (e keepWritesError) Unwrap() error { return e.error }

var errSelfBlock = errors.New("a wrapped method was called inside a transaction on a store with one writer, and would wait for its own caller; call the unwrapped method with the same transaction")
