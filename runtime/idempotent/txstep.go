package idempotent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
)

// TxStep is [Step] for writes to the store's own database: fn gets a transaction
// that commits together with the checkpoint, so its writes commit exactly once.
// TX is pgx.Tx for pgstore and *sql.Tx for sqlitestore. fn must not end the
// transaction. To test without a database, wrap the method on memstore.WithTx.
func TxStep[TX, T any](ctx context.Context, name string, fn func(context.Context, TX) (T, error)) (T, error) {
	return runStep(ctx, name, func(l *lease) (value T, err error) {
		c := callFrom(ctx)
		if c == nil {
			return value, stepError(name, errors.New("TxStep needs a wrapped call, whose store gives the transaction"))
		}
		store, ok := c.op.store.(TxStore[TX])
		if !ok {
			return value, stepError(name, fmt.Errorf("a %T cannot give a %s", c.op.store, reflect.TypeFor[TX]()))
		}
		unlock := func() {}
		if l != nil {
			// Held throughout: another checkpoint, waiting for a store's only writer
			// while holding this lock, would keep this one from finishing.
			l.mu.Lock()
			unlock = l.mu.Unlock
		}
		t, err := begin(ctx, c, store, TxOptions{Timeout: c.op.timeout})
		if err != nil {
			unlock()
			return value, stepError(name, err)
		}
		defer t.close(ctx)
		defer unlock()
		txCtx, err := t.enter(ctx)
		if err != nil {
			return value, err
		}
		if value, err = fn(txCtx, t.tx.Handle()); err != nil {
			return value, err
		}
		if l == nil {
			return value, stepError(name, t.commit(ctx, nil))
		}
		return commitStep(ctx, l, t, name, value)
	})
}

func commitStep[TX, T any](ctx context.Context, l *lease, t *transaction[TX], name string, value T) (T, error) {
	s, value, err := encodeStep(l, value)
	if err == nil && s.Value == nil {
		err = errors.New("its result is too large to store")
	}
	if err == nil && l.returned.Load() {
		err = errReturned
	}
	if err = errors.Join(err, context.Cause(ctx)); err != nil {
		return value, stepError(name, err)
	}
	steps := map[string]step{name: s}
	maps.Copy(steps, l.steps)
	w := l.next(l.unfinished(StateProcessing, l.owner, steps), l.op.leaseFor)
	if err = t.commit(ctx, &w); err == nil {
		l.stored, l.steps = w.Record, steps
		return value, nil
	}
	if errors.Is(err, ErrTxEnded) {
		l.remember(name, step{}) // its writes may stand, so it must never run again
	}
	// The commit may have happened. Writing over the revision it expected either
	// shows that it did or makes sure that it never will.
	_, fenceErr := l.replace(ctx, func() draft { return l.unfinished(StateProcessing, l.owner, l.steps) }, l.op.leaseFor)
	if stored := l.steps[name]; stored.Value != nil {
		t.hold.committed = true
		return decodeStep[T](name, stored)
	}
	return value, stepError(name, errors.Join(err, fenceErr))
}
