package engine

import (
	"context"
	"errors"
	"log/slog"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/storage"
)

const unusedAdvice = "a transactional call succeeded without using its transaction; if it wrote through the pool, a retry can repeat that. " +
	"Build the repository on pgxhandle or sqlhandle, or use idempotent.TxFrom. This is logged once for each operation"

// transact makes one attempt at a transactional method.
func (c *Call) transact(ctx context.Context) (r Reply) {
	var claim *storage.Write
	if c.ID.Key != "" {
		if c.engine.inFlight.running(c.ID) {
			return refuse(contract.InProgress, nil)
		}
		if store, ok := c.engine.Store.(storage.PeekStore); ok && c.Due == nil {
			if view, err := store.Peek(c.engine.storeContext(ctx), c.ID); err != nil {
				return unavailable(err)
			} else if !view.Vacant() {
				return c.answer(view)
			}
		}
		claim = c.txClaim()
	}
	t := &transaction{call: c}
	defer t.runHooks(ctx)
	defer t.close()
	view, err := t.open(c.caller, c.op.Transactions, claim, c.rank())
	switch {
	case err != nil:
		return unavailable(err)
	case t.tx == nil:
		return c.answer(view)
	case c.caller.Err() != nil:
		return unavailable(context.Cause(c.caller))
	case claim == nil:
		e, unused := t.perform(ctx)
		r = t.finishUnkeyed(ctx, e)
		r.TxUnused = unused
		return r
	}
	if action, _ := c.decide(view, machine.Policy{}); action != machine.Run || !c.engine.inFlight.startTx(c, claim.TTL) {
		return c.answer(view)
	}
	defer c.engine.inFlight.ended(c)
	if earlier := view.Live(); earlier != nil {
		c.Hash.Continue(earlier.Hash)
	}
	e, unused := t.perform(ctx)
	r = t.finish(ctx, e, view, claim.Record.Owner)
	r.TxUnused = unused
	return r
}

func (c *Call) txClaim() *storage.Write {
	content := c.unfinished(storage.StateProcessing, nil, nil)
	content.Request, content.Body = false, nil // if the method commits this, it must not be resumed
	return new(c.write(storage.View{}, token(), content, c.op.Timeout+c.engine.StoreTimeout))
}

// perform runs the method, and reports whether it succeeded without using the
// transaction that it was to find in its context.
func (t *transaction) perform(ctx context.Context) (e Ending, unused bool) {
	c := t.call
	ctx, cancel := context.WithTimeout(ctx, c.op.Timeout)
	defer cancel()
	e = c.run(ctx, func() Ending {
		ctx, err := t.enter(ctx)
		if err != nil {
			return c.Work.Fail(c, err)
		}
		if c.op.TxInContext {
			used := t.watchUse()
			defer func() { unused = !used() }()
		}
		inTransaction(func() { e = c.Work.Run(ctx, c, t.tx) })
		return e
	})
	if unused = unused && e.End == machine.Completed; unused {
		c.op.warnUnused.Do(func() { c.log(slog.LevelError, unusedAdvice, nil) })
	}
	return e, unused
}

// watchUse returns the test of whether the transaction may have been used since.
func (t *transaction) watchUse() func() bool {
	if counter, ok := t.tx.(storage.CountingTx); ok {
		before := counter.Statements()
		return func() bool { return counter.Statements() > before }
	}
	return func() bool { return t.found.Load() || t.call.engine.TxContext != nil }
}

// conclude ends the transaction as e says. If the database refuses the method's
// writes at the commit, that becomes the method's ending.
func (t *transaction) conclude(ctx context.Context, e *Ending, w *storage.Write) error {
	err := t.end(machine.Commits(e.End, e.KeepWrites), w)
	if !errors.Is(err, storage.ErrTxRefused) {
		return err
	}
	*e = t.call.run(ctx, func() Ending { return t.call.Work.Fail(t.call, err) })
	return nil
}

func (t *transaction) finishUnkeyed(ctx context.Context, e Ending) Reply {
	switch err := t.conclude(ctx, &e, nil); {
	case errors.Is(err, storage.ErrTxEnded), err != nil && machine.Commits(e.End, e.KeepWrites):
		return refuse(contract.Internal, err) // with no key, to invite a retry is to invite a second effect
	case err != nil && e.End.Final():
		return unavailable(err)
	}
	return e.reply()
}

// finish stores e over the view that the claim found.
func (t *transaction) finish(ctx context.Context, e Ending, view storage.View, owner int64) Reply {
	c := t.call
	var final storage.Write
	if machine.Commits(e.End, e.KeepWrites) {
		final = c.write(view, 0, e.Content, c.op.TTL)
	}
	switch err := t.conclude(ctx, &e, &final); {
	case err == nil && e.End.Final() && !t.committed:
		return c.storeFailure(ctx, e, view)
	case err == nil:
		return e.reply()
	case errors.Is(err, storage.ErrTxEnded):
		return c.holdEnded(ctx, owner, err)
	case errors.Is(err, storage.ErrTxAborted):
		return refuse(contract.Internal, err)
	case errors.Is(e.Cause, context.DeadlineExceeded) && !e.End.Final():
		return e.reply() // the timeout broke the connection, not the other way round
	default:
		return t.resolve(ctx, e, final, err)
	}
}

// resolve asks the store whether a commit that failed has happened, or a rival's has.
func (t *transaction) resolve(ctx context.Context, e Ending, final storage.Write, cause error) Reply {
	c := t.call
	view, err := c.engine.get(ctx, c.ID)
	switch {
	case err != nil || view.Vacant():
		return unavailable(errors.Join(cause, err, e.Cause))
	case view.Revision() != final.Record.Revision:
		return c.outrun(view)
	}
	// A commit is visible before a replica has it, so it takes a write to confirm it.
	final.Expect, final.Record = final.Record.Revision, *view.Record
	if _, t.committed, err = c.engine.swap(ctx, final); !t.committed {
		return unavailable(errors.Join(cause, err))
	}
	return e.reply()
}

// storeFailure records a final error, whose writes are rolled back. The key is
// free meanwhile, so a duplicate may get there first.
func (c *Call) storeFailure(ctx context.Context, e Ending, view storage.View) Reply {
	view, err := c.engine.update(ctx, view, func(v storage.View) (storage.Write, error) {
		if action, _ := c.decide(v, machine.Policy{}); action != machine.Run {
			return storage.Write{}, errStop
		}
		return c.write(v, 0, e.Content, c.op.TTL), nil
	})
	switch {
	case errors.Is(err, errStop):
		return c.outrun(view)
	case err != nil:
		return unavailable(err)
	}
	return e.reply()
}

// holdEnded marks the key unknown, because the method may have committed its
// writes without the record.
func (c *Call) holdEnded(ctx context.Context, owner int64, cause error) Reply {
	save := func(ctx context.Context) error {
		_, err := c.engine.update(ctx, storage.View{}, func(v storage.View) (storage.Write, error) {
			if !machine.MayHold(v, owner) {
				return storage.Write{}, errStop
			}
			return c.write(v, owner, c.unfinished(storage.StateUnknown, nil, cause), storage.Forever), nil
		})
		if errors.Is(err, errStop) {
			return nil
		}
		return err
	}
	if save(ctx) != nil {
		c.saveLater(true, save)
	}
	return refuse(contract.OutcomeUnknown, cause)
}
