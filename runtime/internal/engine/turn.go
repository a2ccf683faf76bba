package engine

import (
	"context"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/admission"
	"github.com/idemgen/idemgen/runtime/storage"
)

// overtime is how long past its timeout a method keeps its places in the queues.
const overtime = time.Second

// takeTurn waits until the engine has room. A nested call is part of its parent's
// work, and needs no turn of its own.
func (c *Call) takeTurn() error {
	if c.isNested() {
		return nil
	}
	return c.turn.Take(c.caller, &c.engine.calls, c.engine.MaxRunning, c.engine.StoreTimeout, c.rank())
}

func (c *Call) rank() admission.Rank {
	switch {
	case c.isNested():
		return admission.Nested
	case c.Unattended:
		return admission.Background
	}
	return admission.Fresh
}

// limit is the call's one timer beside its context. A method that hangs gives its places up.
func (c *Call) limit(d time.Duration, t *Transaction) *time.Timer {
	return time.AfterFunc(d+overtime, func() {
		if c.turn.Leave(); t != nil {
			t.owner().connection.Leave()
		}
	})
}

// TakeConnection waits until the store has a connection for an exchange outside a
// transaction. If such exchanges share connections, p is left empty.
func (c *Call) TakeConnection(p *admission.Place) error {
	capacity := c.capacity(c.caller)
	if capacity.Grouped {
		defer p.Leave()
	}
	return c.takeWithin(c.caller, capacity, p, c.rank())
}

func (c *Call) capacity(ctx context.Context) storage.Capacity {
	if store, ok := c.engine.Store.(storage.LimitedStore); ok {
		return store.Capacity(ctx, c.ID.Scope)
	}
	return storage.Capacity{}
}

// takeWithin does not wait inside a transaction on the same pool: the place that
// it would wait for may be that transaction's.
func (c *Call) takeWithin(ctx context.Context, capacity storage.Capacity, p *admission.Place, r admission.Rank) error {
	if capacity.Claims == 0 || capacity.Pool == nil {
		return nil
	}
	patience := c.engine.StoreTimeout
	if r == admission.Nested {
		patience = max(patience, c.op.Timeout)
		for t := transactionFrom(ctx); t != nil; t = t.outer {
			if t.owner().connection.IsIn(capacity.Pool) {
				return nil
			}
		}
		if c.within(func(c *Call) bool { return c.Unattended }) {
			r = admission.Background
		}
	} else if c.Unattended && c.op.Transactions != nil { // it is counted, and must take that back before another is due
		patience = min(patience, c.engine.Reserve())
	}
	return p.TakeIn(ctx, capacity.Pool, capacity.Claims, patience, r)
}
