package engine

import (
	"context"
	"time"
)

// deadlineShares is how finely the store's timeout is kept: exchanges that start within
// this fraction of it share one timer. A timer for each costs a replay a twentieth of its rate.
const deadlineShares = 16

type sharedDeadline struct {
	context.Context
	cancel    context.CancelFunc // never needed: the deadline is near
	joinUntil time.Time
}

// An exchangeContext has a shared deadline, and the values of a call.
type exchangeContext struct {
	*sharedDeadline
	values context.Context
}

func (c *exchangeContext) Value(key any) any {
	// Package context finds its own state this way, and it must be the deadline's.
	if v := c.sharedDeadline.Value(key); v != nil {
		return v
	}
	return c.values.Value(key)
}

// StoreContext bounds one exchange with the store. It ignores the cancellation
// of ctx: a write abandoned half-way leaves its outcome in doubt.
func (e *Engine) StoreContext(ctx context.Context) context.Context {
	d, now := e.deadline.Load(), time.Now()
	if d == nil || !now.Before(d.joinUntil) {
		d = &sharedDeadline{joinUntil: now.Add(e.StoreTimeout / deadlineShares)}
		d.Context, d.cancel = context.WithDeadline(context.Background(), now.Add(e.StoreTimeout))
		e.deadline.Store(d)
	}
	return &exchangeContext{d, ctx}
}
