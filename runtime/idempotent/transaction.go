package idempotent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
)

// A transaction is a store's Tx that a method is using.
type transaction[TX any] struct {
	*call
	tx    Tx[TX]
	hold  hold
	limit *time.Timer
}

// begin opens a transaction that holds no key, unless caller ends first.
func (t *transaction[TX]) begin(ctx, caller context.Context, store TxStore[TX], o TxOptions, nested bool) error {
	err := t.takeConnection(caller, &t.hold.connection, nested)
	if err == nil {
		t.tx, err = store.Begin(t.op.storeContext(ctx), t.id.Scope, o)
	}
	if err != nil {
		t.tx = nil
	}
	return err
}

// enter returns the context for code that runs inside the transaction.
func (t *transaction[TX]) enter(ctx context.Context) (context.Context, error) {
	t.hold.Context, t.hold.call, t.hold.parent, t.hold.tx = ctx, t.call, holdFrom(ctx), t.tx
	t.limit = time.AfterFunc(t.op.timeout+overtime, t.hold.connection.leave)
	ctx = &t.hold
	if prepare, ok := t.op.txContext.(txContextFunc[TX]); ok {
		return prepare(ctx, t.tx.Handle())
	}
	return ctx, nil
}

func (t *transaction[TX]) run(ctx context.Context, method func(context.Context, TX) product) ending {
	ctx, cancel := context.WithTimeout(ctx, t.op.timeout)
	defer cancel()
	var unused bool
	e := t.call.run(ctx, func(ctx context.Context) product {
		ctx, err := t.enter(ctx)
		if err != nil {
			return product{err: err}
		}
		before := t.uses()
		t.hold.found.Store(false)
		p := method(ctx, t.tx.Handle())
		unused = before >= 0 && t.uses() == before || before < 0 && t.op.txContext == nil && !t.hold.found.Load()
		return p
	})
	switch completed := e.draft.state == StateCompleted; {
	case sqlstate.Passing(e.cause):
		return ending{reply: unavailable(e.cause)}
	case completed && e.cause != nil: // a result that can be neither stored nor sent
		return uncertain(e.cause)
	case completed && ctx.Err() != nil:
		return uncertain(fmt.Errorf("the method ran past its timeout: %w", ctx.Err()))
	case completed && unused && t.op.txInContext:
		t.txUnused = true
		t.op.warnUnused.Do(func() { t.report(ctx, slog.LevelError, unusedAdvice, nil) })
	}
	return e
}

const unusedAdvice = "idempotent: a transactional call succeeded without using its transaction; if it wrote through the pool, a retry can repeat that. " +
	"Build the repository on pgxhandle or sqlhandle, or use idempotent.TxFrom. This is logged once for each operation"

// uses counts the transaction's statements, or is negative if the store cannot.
func (t *transaction[TX]) uses() int {
	if counter, ok := t.tx.(CountingTx); ok {
		return counter.Statements()
	}
	return -1
}

// refused is the ending of a method whose writes the database refused at the commit.
func (t *transaction[TX]) refused(ctx context.Context, err error) ending {
	t.header = nil
	return t.call.run(ctx, func(context.Context) product { return product{err: err} })
}

func (t *transaction[TX]) commit(ctx context.Context, w *Write) error {
	defer t.hold.connection.leave()
	t.hold.ended.Store(true)
	ctx = t.op.storeContext(ctx)
	err := t.tx.Commit(ctx, w)
	t.hold.committed = err == nil
	return err
}

func (t *transaction[TX]) rollback(ctx context.Context) error {
	defer t.hold.connection.leave()
	t.hold.ended.Store(true)
	ctx = t.op.storeContext(ctx)
	return t.tx.Rollback(ctx)
}

// close is deferred, so that it covers early returns and runtime.Goexit.
func (t *transaction[TX]) close(ctx context.Context) {
	if t.tx != nil && !t.hold.ended.Load() {
		_ = t.rollback(ctx) // a failed rollback commits nothing either
	}
	if t.hold.connection.leave(); t.limit != nil {
		t.limit.Stop()
	}
}

func (t *transaction[TX]) runHooks(ctx context.Context) {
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
