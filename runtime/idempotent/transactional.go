package idempotent

import (
	"context"
	"errors"
)

// transact makes one attempt at a transactional method.
func transact[TX any](ctx context.Context, c *call, store TxStore[TX], o TxOptions, method func(context.Context, TX) product) reply {
	if c.id.Key == "" {
		return transactUnkeyed(ctx, c, store, o, method)
	}
	if c.op.flights.active(c.id) {
		return reply{problem: errInProgress}
	}
	t := &transaction[TX]{call: c}
	defer t.runHooks(ctx)
	defer t.close(ctx)
	if err := c.takeConnection(c.detached.values, &t.hold.connection, c.isNested()); err != nil {
		return unavailable(err)
	}
	claim := c.write(View{}, c.unfinished(StateProcessing, token(), nil), o.Timeout+c.op.storeTimeout)
	tx, view, err := store.Claim(c.op.storeContext(ctx), claim, o)
	if err != nil {
		return unavailable(err)
	}
	if tx == nil {
		return c.answer(view)
	}
	t.tx = tx
	if err := context.Cause(c.detached.values); err != nil {
		return unavailable(err) // the caller left during the claim
	}
	if decide(view, c.hash, recovery{}) != actRun || !c.op.flights.start(c, claim.TTL) {
		return c.answer(view)
	}
	defer c.op.land(c)
	return t.finish(ctx, t.run(ctx, method), view, claim.Record.Owner)
}

// finish ends the transaction as e says, over the view that the claim found.
func (t *transaction[TX]) finish(ctx context.Context, e ending, view View, owner int64) reply {
	var final Write
	var err error
	if e.commits() {
		final = t.write(view, e.draft, t.op.ttl)
		err = t.commit(ctx, &final)
	} else {
		err = t.rollback(ctx)
	}
	if errors.Is(err, ErrTxRefused) {
		e, err = t.refused(ctx, err), nil
	}
	switch {
	case err == nil && e.fate == fateFinal && !e.commits():
		return t.storeFailure(ctx, e, view)
	case err == nil:
		return e.reply
	case errors.Is(err, ErrTxEnded):
		return t.holdEnded(ctx, owner, err)
	case errors.Is(err, ErrTxAborted):
		return reply{problem: errInternal.because(err)}
	case errors.Is(e.cause, context.DeadlineExceeded) && e.fate != fateFinal:
		return e.reply // the timeout broke the connection, not the other way round
	}
	// Only the store knows whether the commit happened, or a rival's did.
	current, getErr := t.op.get(ctx, t.id)
	switch {
	case getErr != nil || current.Vacant():
		return unavailable(errors.Join(err, getErr, e.cause))
	case current.revision() == final.Record.Revision:
		// A commit is visible before a replica has it, so it takes a write to confirm it.
		final.Expect, final.Record = final.Record.Revision, *current.Record
		if _, t.hold.committed, getErr = t.op.swap(ctx, final); !t.hold.committed {
			return unavailable(errors.Join(err, getErr))
		}
		return e.reply
	}
	return t.yield(current)
}

func transactUnkeyed[TX any](ctx context.Context, c *call, store TxStore[TX], o TxOptions, method func(context.Context, TX) product) reply {
	t := &transaction[TX]{call: c}
	defer t.runHooks(ctx)
	defer t.close(ctx)
	err := t.begin(ctx, c.detached.values, store, o, c.isNested())
	if err != nil {
		return unavailable(err)
	}
	e := t.run(ctx, method)
	if e.commits() {
		err = t.commit(ctx, nil)
	} else {
		err = t.rollback(ctx)
	}
	switch {
	case errors.Is(err, ErrTxRefused):
		return t.refused(ctx, err).reply
	case errors.Is(err, ErrTxEnded), err != nil && e.commits():
		// With no key, inviting a retry would invite a second effect.
		return reply{problem: errInternal.because(err)}
	case err != nil && e.fate == fateFinal:
		return unavailable(err)
	}
	return e.reply
}

// storeFailure records a final error, whose writes are rolled back. The key is
// free meanwhile, so a duplicate may get there first.
func (c *call) storeFailure(ctx context.Context, e ending, view View) reply {
	for range maxRaces {
		current, ok, err := c.op.swap(ctx, c.write(view, e.draft, c.op.ttl))
		if err != nil {
			return unavailable(err)
		}
		if ok {
			return e.reply
		}
		if view = current; decide(view, c.hash, recovery{}) != actRun {
			break
		}
	}
	return c.yield(view)
}

// holdEnded marks the key unknown, because the method may have committed its
// writes without the record.
func (c *call) holdEnded(ctx context.Context, owner int64, cause error) reply {
	save := func(ctx context.Context) (err error) {
		var view View
		for range maxRaces {
			var ok bool
			view, ok, err = c.op.swap(ctx, c.write(view, c.unfinished(StateUnknown, owner, nil), 0))
			if ok || err != nil || !view.Vacant() && view.Record.Owner != owner {
				break
			}
		}
		return err
	}
	if save(ctx) != nil {
		c.saveLater(true, save)
	}
	return reply{problem: errOutcomeUnknown.because(cause)}
}
