package engine

import (
	"context"
	"sync"

	"github.com/idemgen/idemgen/runtime/storage"
)

// pools has the queue of each pool of connections that is in use. It is global
// because any number of engines and stores may share one.
var pools = struct {
	sync.Mutex
	queues map[any]*queue
}{queues: map[any]*queue{}}

func usePool(pool any, users int) *queue {
	pools.Lock()
	defer pools.Unlock()
	q := pools.queues[pool]
	if q == nil {
		q = &queue{pool: pool}
		pools.queues[pool] = q
	}
	if q.users += users; q.users == 0 {
		delete(pools.queues, pool)
	}
	return q
}

// takeConnection waits until the store has a connection to spare, unless ctx
// ends first. Inside a transaction on the same pool it does not wait: the place
// that it would wait for may be that transaction's.
func (c *Call) takeConnection(ctx context.Context, p *place, r rank) error {
	return c.takeWithin(ctx, c.capacity(ctx), p, r)
}

// takeForClaim is takeConnection for a claim outside a transaction.
func (c *Call) takeForClaim(p *place) error {
	capacity := c.capacity(c.caller)
	if capacity.Grouped {
		defer p.leave()
	}
	return c.takeWithin(c.caller, capacity, p, c.rank())
}

func (c *Call) capacity(ctx context.Context) storage.Capacity {
	if store, ok := c.engine.Store.(storage.LimitedStore); ok {
		return store.Capacity(ctx, c.ID.Scope)
	}
	return storage.Capacity{}
}

func (c *Call) takeWithin(ctx context.Context, capacity storage.Capacity, p *place, r rank) error {
	if capacity.Claims == 0 || capacity.Pool == nil {
		return nil
	}
	patience := c.engine.StoreTimeout
	if r == nested {
		patience = max(patience, c.op.Timeout)
		for t := transactionFrom(ctx); t != nil; t = t.outer {
			if q := t.owner().connection.queue.Load(); q != nil && q.pool == capacity.Pool {
				return nil
			}
		}
		if c.within(func(c *Call) bool { return c.Due != nil }) {
			r = background
		}
	}
	err := p.take(ctx, usePool(capacity.Pool, 1), capacity.Claims, patience, r)
	if err != nil {
		usePool(capacity.Pool, -1)
	}
	return err
}
