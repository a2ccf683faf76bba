package engine

import (
	"context"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// This file lets package batch run several calls in one transaction.

// NewTransaction returns that of a request which is to share one, or nil if it cannot.
func (e *Engine) NewTransaction(ctx context.Context, req Request) *Transaction {
	c := e.newCall(ctx, req)
	if c.parent != nil || ctx.Err() != nil || !c.op.Transactions.claimsAll() {
		return nil
	}
	return &Transaction{Call: c, Claim: c.txClaim()}
}

// ClaimAll begins t for claims, with more time than one call has. t is open afterwards if
// a key was free. done must be called once the calls are over.
func (t *Transaction) ClaimAll(claims []storage.Write, more time.Duration) (views []storage.View, done func(), err error) {
	c, options := t.Call, t.options()
	if !c.engine.enter(nil) {
		return nil, func() {}, errShuttingDown
	}
	options.Timeout += more
	if err = c.takeTurn(); err == nil {
		err = t.start(c.caller, c.rank(), func(ctx context.Context) (tx Tx, err error) {
			tx, views, err = c.op.Transactions.claim(ctx, claims, options)
			return tx, err
		})
	}
	limit := c.limit(options.Timeout, t)
	return views, func() {
		limit.Stop()
		c.turn.Leave()
		c.engine.running.Done()
	}, err
}

// IsOpen reports whether t has begun.
func (t *Transaction) IsOpen() bool { return t.tx != nil }

// Join makes t a part of lead, unless its caller has left or another call here has its key.
func (t *Transaction) Join(lead *Transaction) bool {
	if t.Call.caller.Err() != nil || !t.Call.engine.inFlight.startTx(t.Call, t.Claim.TTL) {
		return false
	}
	t.tx, t.lead = lead.tx, lead
	return true
}

// Leave lets other calls have the key of t, whose lead has ended.
func (t *Transaction) Leave() { t.Call.engine.inFlight.ended(t.Call) }

// Finish ends the call of t.
func (t *Transaction) Finish() {
	t.runHooks(t.Call.Context())
	t.Call.over.Store(true)
}
