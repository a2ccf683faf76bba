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
	claim := c.write(View{}, c.unfinished(StateProcessing, token(), nil), o.Timeout+c.op.storeTimeout)
	claimCtx, cancel := c.op.storeContext(ctx)
	tx, view, err := store.Claim(claimCtx, claim, o)
	cancel()
	if err != nil {
		return unavailable(err)
	}
	if tx == nil {
		return c.answer(view)
	}
	t := &transaction[TX]{call: c, tx: tx}
	defer t.abandon(ctx)
	if decide(view, c.hash, recovery{}) != actRun || !c.op.flights.start(c, claim.TTL) {
		return c.answer(view)
	}
	defer c.op.land(c)

	result := t.run(ctx, method)
	final := c.write(view, result.record, c.op.ttl)
	err = t.end(ctx, &result, &final)
	switch {
	case errors.Is(err, ErrTxEnded):
		return c.holdEnded(ctx, claim.Record.Owner, err)
	case err != nil:
		return c.afterFault(ctx, result, final, err)
	case result.record.State == StateFailed:
		return c.storeFailure(ctx, result, view)
	}
	return result.reply
}

func transactUnkeyed[TX any](ctx context.Context, c *call, store TxStore[TX], o TxOptions, method func(context.Context, TX) product) reply {
	t, err := begin(ctx, c, store, o)
	if err != nil {
		return unavailable(err)
	}
	defer t.abandon(ctx)
	result := t.run(ctx, method)
	err = t.end(ctx, &result, nil)
	switch {
	case errors.Is(err, ErrTxEnded), err != nil && result.record.State == StateCompleted:
		// With no key, inviting a retry would invite a second effect.
		return reply{problem: errInternal.because(err)}
	case err != nil && result.fate == fateFinal:
		return unavailable(err)
	}
	return result.reply
}

// afterFault answers when the transaction did not end cleanly. Only the store
// knows whether the commit happened, or a rival's did.
func (c *call) afterFault(ctx context.Context, o outcome, final Write, fault error) reply {
	if errors.Is(fault, ErrTxAborted) {
		return reply{problem: errInternal.because(fault)}
	}
	if errors.Is(o.cause, context.DeadlineExceeded) && o.fate != fateFinal {
		return o.reply // the timeout broke the connection, not the other way round
	}
	view, err := c.op.get(ctx, c.id)
	switch {
	case err != nil || view.Vacant():
		return unavailable(errors.Join(fault, err, o.cause))
	case view.revision() == final.Record.Revision:
		return o.reply
	}
	return c.answer(view)
}

// storeFailure records a final error, whose writes are rolled back. The key is
// free meanwhile, so a duplicate may get there first.
func (c *call) storeFailure(ctx context.Context, o outcome, view View) reply {
	for range maxRaces {
		current, ok, err := c.op.swap(ctx, c.write(view, o.record, c.op.ttl))
		if err != nil {
			return unavailable(err)
		}
		if ok {
			return o.reply
		}
		if view = current; decide(view, c.hash, recovery{}) != actRun {
			break
		}
	}
	return c.answer(view)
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
		c.persistLater(ctx, save)
	}
	return reply{problem: errOutcomeUnknown.because(cause)}
}
