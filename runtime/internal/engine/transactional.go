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
	"Build the repository on pgxhandle or sqlhandle, or use idempotent.TxFrom. A wrapper logs this only for an operation's first such call"

// Transact makes one attempt at a transactional method. revision is that of the record
// which the key is known to have, or zero.
func (c *Call) Transact(revision int64) (r Reply) {
	ctx := c.Context()
	var claim *storage.Write
	if c.ID.Key != "" {
		if c.engine.inFlight.running(c.ID) {
			return refuse(contract.InProgress, nil)
		}
		claim = c.txClaim()
		claim.Expect = revision
	}
	t := &Transaction{Call: c}
	defer t.runHooks(ctx)
	defer t.Close()
	view, err := t.open(c.caller, c.op.Transactions, claim, c.rank())
	switch {
	case err != nil:
		return Unavailable(err)
	case t.tx == nil, c.Unattended && view.Live() == nil: // a stored request that is gone may be done, and past its ttl
		return c.Answer(view)
	case c.caller.Err() != nil:
		return Unavailable(context.Cause(c.caller))
	case claim == nil:
		e, unused := t.Perform()
		r = t.finishUnkeyed(ctx, e)
		r.TxUnused = unused
		return r
	}
	if action, _ := c.Decide(view, machine.Policy{}); action != machine.Run || !c.engine.inFlight.startTx(c, claim.TTL) {
		return c.Answer(view)
	}
	defer c.engine.inFlight.ended(c)
	if earlier := view.Live(); earlier != nil {
		c.Hash.Continue(earlier.Hash)
	}
	e, unused := t.Perform()
	if !e.End.Final() && c.engine.recent != nil { // its retry will find no record, so it need not look first
		c.engine.recent.Forget(c.ID)
	}
	r = t.finish(ctx, e, view, claim.Record.Owner)
	r.TxUnused = unused
	return r
}

func (c *Call) txClaim() *storage.Write {
	content := c.Unfinished(storage.StateProcessing, nil, nil)
	content.Request, content.Body = false, nil // if the method commits this, it must not be resumed
	return new(c.Write(storage.View{}, Token(), content, c.op.Timeout+c.engine.StoreTimeout))
}

// Perform runs the method, and reports whether it succeeded without using the
// transaction that it was to find in its context.
func (t *Transaction) Perform() (e Ending, unused bool) {
	c := t.Call
	defer c.limit(c.op.Timeout, t).Stop()
	ctx, cancel := context.WithTimeout(c.Context(), c.op.Timeout)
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
func (t *Transaction) watchUse() func() bool {
	if counter, ok := t.tx.(storage.CountingTx); ok {
		before := counter.Statements()
		return func() bool { return counter.Statements() > before }
	}
	return func() bool { return t.found.Load() || t.Call.engine.TxContext != nil }
}

// conclude ends the transaction as e says. If the database refuses the method's
// writes at the commit, that becomes the method's ending.
func (t *Transaction) conclude(ctx context.Context, e *Ending, ws ...storage.Write) error {
	err := t.End(machine.Commits(e.End, e.KeepWrites), ws...)
	if !errors.Is(err, storage.ErrTxRefused) {
		return err
	}
	*e = t.Call.run(ctx, func() Ending { return t.Call.Work.Fail(t.Call, err) })
	return nil
}

func (t *Transaction) finishUnkeyed(ctx context.Context, e Ending) Reply {
	switch err := t.conclude(ctx, &e); {
	case errors.Is(err, storage.ErrTxEnded), err != nil && machine.Commits(e.End, e.KeepWrites):
		return refuse(contract.Internal, err) // with no key, to invite a retry is to invite a second effect
	case err != nil && e.End.Final():
		return Unavailable(err)
	}
	return e.Reply()
}

// finish stores e over the view that the claim found.
func (t *Transaction) finish(ctx context.Context, e Ending, view storage.View, owner int64) Reply {
	c := t.Call
	var final storage.Write
	if machine.Commits(e.End, e.KeepWrites) {
		final = c.Write(view, 0, e.Content, c.op.TTL)
	}
	switch err := t.conclude(ctx, &e, final); {
	case err == nil && e.End.Final() && !t.Committed:
		return c.storeFailure(ctx, e, view)
	case err == nil:
		return e.Reply()
	case errors.Is(err, storage.ErrTxEnded):
		return c.HoldEnded(owner, err)
	case errors.Is(err, storage.ErrTxAborted):
		return refuse(contract.Internal, err)
	case errors.Is(e.Cause, context.DeadlineExceeded) && !e.End.Final():
		return e.Reply() // the timeout broke the connection, not the other way round
	default:
		return t.Resolve(e, final, err)
	}
}

// Resolve asks the store whether a commit that failed has happened, or a rival's has.
func (t *Transaction) Resolve(e Ending, final storage.Write, cause error) Reply {
	c, ctx := t.Call, t.Call.Context()
	view, err := c.engine.Get(ctx, c.ID)
	switch {
	case err != nil || view.Vacant():
		return Unavailable(errors.Join(cause, err, e.Cause))
	case view.Revision() != final.Record.Revision:
		return c.outrun(view)
	}
	// A commit is visible before a replica has it, so it takes a write to confirm it.
	final.Expect, final.Record = final.Record.Revision, *view.Record
	if _, t.Committed, err = c.engine.Swap(ctx, final); !t.Committed {
		return Unavailable(errors.Join(cause, err))
	}
	return e.Reply()
}

// storeFailure records a final error, whose writes are rolled back. The key is
// free meanwhile, so a duplicate may get there first.
func (c *Call) storeFailure(ctx context.Context, e Ending, view storage.View) Reply {
	view, err := c.engine.Update(ctx, view, func(v storage.View) (storage.Write, error) {
		if action, _ := c.Decide(v, machine.Policy{}); action != machine.Run {
			return storage.Write{}, ErrStop
		}
		return c.Write(v, 0, e.Content, c.op.TTL), nil
	})
	switch {
	case errors.Is(err, ErrStop):
		return c.outrun(view)
	case err != nil:
		return Unavailable(err)
	}
	return e.Reply()
}

// HoldEnded marks the key unknown, because the method may have committed its
// writes without the record.
func (c *Call) HoldEnded(owner int64, cause error) Reply {
	save := func(ctx context.Context) error {
		_, err := c.engine.Update(ctx, storage.View{}, func(v storage.View) (storage.Write, error) {
			if !machine.MayHold(v, owner) {
				return storage.Write{}, ErrStop
			}
			return c.Write(v, owner, c.Unfinished(storage.StateUnknown, nil, cause), storage.Forever), nil
		})
		if errors.Is(err, ErrStop) {
			return nil
		}
		return err
	}
	if save(c.Context()) != nil {
		c.SaveLater(true, save)
	}
	return refuse(contract.OutcomeUnknown, cause)
}
