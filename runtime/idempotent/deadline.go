package idempotent

import (
	"context"
	"time"
)

// deadlineShares is how finely the store's timeout is kept: exchanges that start
// within this fraction of it share one timer.
const deadlineShares = 16

// A sharedDeadline spares each exchange with the store a timer and a channel.
type sharedDeadline struct {
	context.Context
	cancel    context.CancelFunc // never needed: the deadline is near
	joinUntil time.Time
}

// A storeContext has a shared deadline, and the values of a call.
type storeContext struct {
	*sharedDeadline
	values context.Context
}

func (c *storeContext) Value(key any) any {
	// Package context finds its own state this way, and it must be the deadline's.
	if v := c.sharedDeadline.Value(key); v != nil {
		return v
	}
	return c.values.Value(key)
}

// storeContext bounds one exchange with the store. It ignores the cancellation
// of ctx: a write abandoned half-way leaves its outcome in doubt.
func (w *Wrapper) storeContext(ctx context.Context) context.Context {
	d, now := w.deadline.Load(), time.Now()
	if d == nil || !now.Before(d.joinUntil) {
		d = &sharedDeadline{joinUntil: now.Add(w.storeTimeout / deadlineShares)}
		d.Context, d.cancel = context.WithDeadline(context.Background(), now.Add(w.storeTimeout))
		w.deadline.Store(d)
	}
	return &storeContext{d, ctx}
}
