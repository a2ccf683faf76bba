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
		t := &transaction[TX]{call: c}
		defer t.runHooks(ctx)
		if l != nil {
			if err := l.openTx(ctx); err != nil {
				return value, stepError(name, err)
			}
			defer l.closeTx(ctx)
		}
		defer t.close(ctx)
		if err := t.begin(ctx, ctx, store, TxOptions{Timeout: c.op.timeout}, true); err != nil {
			return value, stepError(name, err)
		}
		txCtx, err := t.enter(ctx)
		if err == nil {
			value, err = fn(txCtx, t.tx.Handle())
		}
		switch {
		case err != nil:
			return value, t.failStep(ctx, l, name, err)
		case l == nil:
			return value, stepError(name, t.commit(ctx, nil))
		}
		return commitStep(ctx, l, t, name, value)
	})
}

// openTx waits until the attempt has no other transaction, which would conflict
// with this one over the record.
func (l *lease) openTx(ctx context.Context) error {
	if err := l.txTurn.enter(ctx, 1, l.op.timeout, true); err != nil {
		return fmt.Errorf("waiting for another TxStep to end: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inTx = true
	return nil
}

// closeTx stores the steps that finished meanwhile, if the commit has not.
func (l *lease) closeTx(ctx context.Context) {
	defer l.txTurn.leave()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inTx = false; l.unstored && !l.returned.Load() {
		_ = l.checkpoint(ctx) // the attempt's last write carries them too
	}
}

// failStep rolls back, and returns the step's error.
func (t *transaction[TX]) failStep(ctx context.Context, l *lease, name string, err error) error {
	fault := t.rollback(ctx)
	if fault == nil {
		return err
	}
	if l != nil && errors.Is(fault, ErrTxEnded) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.remember(name, step{}) // its writes may stand, so it must never run again
	}
	t.misled.Store(&fault)
	return errors.Join(err, stepError(name, fault))
}

func commitStep[TX, T any](ctx context.Context, l *lease, t *transaction[TX], name string, value T) (T, error) {
	s, value, err := encodeStep(value)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && !l.fits(s) {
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
		l.stored, l.steps, l.unstored = w.Record, steps, false
		l.misled.Store(nil)
		return value, nil
	}
	if errors.Is(err, ErrTxEnded) {
		l.remember(name, step{}) // its writes may stand, so it must never run again
	}
	// The commit may have happened. Writing over the revision it expected either
	// confirms that it did or makes sure that it never will.
	fenceErr := l.checkpoint(ctx)
	if stored := l.steps[name]; stored.Value != nil && fenceErr == nil {
		t.hold.committed = true
		return decodeStep[T](name, stored)
	}
	return value, stepError(name, errors.Join(err, fenceErr))
}
