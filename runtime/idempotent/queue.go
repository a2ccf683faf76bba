package idempotent

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxWaiting = 10_000
	// overtime is how long past its timeout a method keeps its place in a queue.
	overtime = time.Second
)

var errOverloaded = errors.New("too many calls are waiting")

// A queue lets a limited number of calls go on at once, in order of arrival.
// Work that a running method waits for goes before new calls.
type queue struct {
	mu            sync.Mutex
	limit, used   int
	nested, fresh list.List // of chan struct{}
	users         int       // guarded by pools
	pool          any
}

// enter returns once the caller may go on, and leave must then follow.
func (q *queue) enter(ctx context.Context, limit int, patience time.Duration, nested bool) error {
	line := &q.fresh
	if nested {
		line = &q.nested
	}
	q.mu.Lock()
	q.limit = limit
	if q.admit(); q.used < limit {
		q.used++
		q.mu.Unlock()
		return nil
	}
	if !nested && line.Len() >= maxWaiting {
		q.mu.Unlock()
		return errOverloaded
	}
	turn := make(chan struct{})
	place := line.PushBack(turn)
	q.mu.Unlock()

	err := wait(ctx, turn, patience)
	if err == nil {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	select {
	case <-turn:
		q.used--
		q.admit()
	default:
		line.Remove(place)
	}
	return err
}

func wait(ctx context.Context, turn <-chan struct{}, patience time.Duration) error {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-turn:
	case <-ctx.Done():
	case <-timer.C:
		return fmt.Errorf("%w, and this one had no turn within %v", errOverloaded, patience)
	}
	return context.Cause(ctx)
}

func (q *queue) leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.used--
	q.admit()
}

// admit gives the free places to those who wait. q.mu must be held.
func (q *queue) admit() {
	for _, line := range [...]*list.List{&q.nested, &q.fresh} {
		for q.used < q.limit && line.Len() > 0 {
			turn, _ := line.Remove(line.Front()).(chan struct{})
			close(turn)
			q.used++
		}
	}
}

// pools has the queue of each pool of connections that is in use. It is global
// because any number of wrappers and stores may share one.
var pools = struct {
	sync.Mutex
	queues map[any]*queue
}{queues: map[any]*queue{}}

func joinPool(pool any) *queue {
	pools.Lock()
	defer pools.Unlock()
	q := pools.queues[pool]
	if q == nil {
		q = &queue{pool: pool}
		pools.queues[pool] = q
	}
	q.users++
	return q
}

func (q *queue) quitPool() {
	pools.Lock()
	defer pools.Unlock()
	if q.users--; q.users == 0 {
		delete(pools.queues, q.pool)
	}
}

// A place is one in a queue. The zero value is none.
type place struct{ queue atomic.Pointer[queue] }

// leave may be called more than once, and from any goroutine.
func (p *place) leave() {
	if q := p.queue.Swap(nil); q != nil {
		if q.leave(); q.pool != nil {
			q.quitPool()
		}
	}
}

// queued makes an attempt once the wrapper has room for it. A nested call is
// part of its parent's work, and takes no room of its own.
func (c *call) queued(attempt func(context.Context) reply) reply {
	caller := c.detached.values
	if !c.isNested() {
		if err := c.op.calls.enter(caller, c.op.maxRunning, c.op.storeTimeout, false); err != nil {
			return unavailable(err)
		}
		c.running.queue.Store(&c.op.calls)
		defer c.running.leave()
	}
	return attempt(&c.detached)
}

func (c *call) isNested() bool {
	return c.parent != nil && !c.parent.over.Load()
}

// takeConnection waits until the store has a connection to spare, unless ctx
// ends first. Inside a transaction on the same pool it does not wait: the place
// that it would wait for may be that transaction's.
func (c *call) takeConnection(ctx context.Context, p *place, nested bool) error {
	store, ok := c.op.store.(LimitedStore)
	if !ok {
		return nil
	}
	capacity := store.Capacity(ctx, c.id.Scope)
	if capacity.Claims == 0 || capacity.Pool == nil {
		return nil
	}
	for h := holdFrom(ctx); h != nil; h = h.parent {
		if q := h.connection.queue.Load(); q != nil && q.pool == capacity.Pool {
			return nil
		}
	}
	patience := c.op.storeTimeout
	if nested {
		patience = max(patience, c.op.timeout)
	}
	q := joinPool(capacity.Pool)
	if err := q.enter(ctx, capacity.Claims, patience, nested); err != nil {
		q.quitPool()
		return err
	}
	p.queue.Store(q)
	return nil
}
