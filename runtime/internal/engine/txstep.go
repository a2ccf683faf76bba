package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/admission"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

// TxStep is [Step] with a transaction that commits together with the checkpoint.
func TxStep[TX any](ctx context.Context, name string, fn StepFunc) ([]byte, error) {
	return step(ctx, name, func(l *lease) ([]byte, error) {
		c := From(ctx)
		if c == nil {
			return nil, StepError(name, fmt.Errorf("TxStep needs a wrapped call, whose store gives the transaction; in a unit test, pass memstore.WithTx[%s](tx) to the generated constructor, and call the method through that", reflect.TypeFor[TX]()))
		}
		store, ok := c.engine.Store.(storage.TxStore[TX])
		if !ok {
			return nil, StepError(name, fmt.Errorf("a %T cannot give a %s", c.engine.Store, reflect.TypeFor[TX]()))
		}
		t := &Transaction{Call: c}
		defer t.runHooks(ctx)
		if l != nil {
			var turn admission.Place
			if err := turn.Take(ctx, &l.steps.txTurns, 1, c.op.Timeout, admission.Nested); err != nil {
				return nil, StepError(name, fmt.Errorf("waiting for another TxStep to end: %w", err))
			}
			defer turn.Leave()
			l.setInTx(ctx, true)
			defer l.setInTx(ctx, false)
		}
		defer t.Close()
		if _, err := t.open(ctx, Transactions(store), nil, admission.Nested); err != nil {
			return nil, StepError(name, err)
		}
		defer time.AfterFunc(c.op.Timeout+overtime, t.connection.Leave).Stop()
		return t.runStep(ctx, l, name, fn)
	})
}

// setInTx also stores the steps that finished during a transaction, if its commit has not.
func (l *lease) setInTx(ctx context.Context, inTx bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.steps.inTx = inTx; !inTx && l.steps.unstored && !l.returned.Load() {
		_ = l.checkpoint(ctx) // the attempt's last write carries them too
	}
}

func (t *Transaction) runStep(ctx context.Context, l *lease, name string, fn StepFunc) (data []byte, err error) {
	txCtx, err := t.enter(ctx)
	if err == nil {
		var done bool
		if inTransaction(func() { data, done, err = fn(txCtx, t.tx) }); done {
			err = StepError(name, err)
		}
	}
	switch {
	case err == nil && l == nil:
		return data, StepError(name, t.End(true))
	case err == nil:
		return data, StepError(name, l.commitStep(ctx, t, name, data))
	}
	fault := t.End(false)
	if fault == nil {
		return nil, err
	}
	if t.Call.stepFault.Store(&fault); l != nil && errors.Is(fault, storage.ErrTxEnded) {
		_ = l.storeStep(ctx, name, nil) // its writes may stand, so it must never run again
	}
	return nil, errors.Join(err, StepError(name, fault))
}

func (l *lease) commitStep(ctx context.Context, t *Transaction, name string, data []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !l.fits(data):
		return errors.New("its result is too large to store")
	case l.returned.Load():
		return errReturned
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	finished := map[string]record.Step{name: {Value: data}}
	maps.Copy(finished, l.steps.finished)
	w := l.withSteps(finished)
	err := t.End(true, w)
	if err == nil {
		l.stored, l.steps.finished, l.steps.unstored = w.Record, finished, false
		l.call.stepFault.Store(nil)
		return nil
	}
	if errors.Is(err, storage.ErrTxEnded) {
		l.steps.finish(name, nil) // its writes may stand, so it must never run again
	}
	// The commit may have happened. Writing over the revision it expected either
	// confirms that it did or makes sure that it never will.
	fenceErr := l.checkpoint(ctx)
	if t.Committed = fenceErr == nil && l.steps.finished[name].Value != nil; t.Committed {
		return nil
	}
	return errors.Join(err, fenceErr)
}
