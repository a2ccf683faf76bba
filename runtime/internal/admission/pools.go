package admission

import (
	"context"
	"sync"
	"time"
)

// pools has the queue of each pool of connections that is in use, for as long as it is.
// Any number of wrappers and stores may share a pool, and they must not fill it together.
var pools = struct {
	sync.Mutex
	queues map[any]*Queue
}{queues: map[any]*Queue{}}

func usePool(pool any, users int) *Queue {
	pools.Lock()
	defer pools.Unlock()
	q := pools.queues[pool]
	if q == nil {
		q = &Queue{pool: pool}
		pools.queues[pool] = q
	}
	if q.users += users; q.users == 0 {
		delete(pools.queues, pool)
	}
	return q
}

// TakeIn is [Place.Take] in the queue for the connections of pool.
func (p *Place) TakeIn(ctx context.Context, pool any, limit int, patience time.Duration, r Rank) error {
	err := p.Take(ctx, usePool(pool, 1), limit, patience, r)
	if err != nil {
		usePool(pool, -1)
	}
	return err
}

// IsIn reports whether p stands for a connection of pool.
func (p *Place) IsIn(pool any) bool {
	q := p.queue.Load()
	return q != nil && q.pool == pool
}
