package idempotent

import (
	"context"
	"time"
)

const (
	minPollPause = 2 * time.Millisecond
	maxPollPause = 100 * time.Millisecond
)

// first makes c's first attempt. If another call here is busy with the key, c
// looks before it tries.
func (c *call) first(attempt func(context.Context) reply) reply {
	switch {
	case c.id.Key == "":
	case c.op.polls.lead(c):
		defer c.op.polls.leave(c)
	case c.op.flights.active(c.id):
		return reply{problem: errInProgress}
	default:
		p := c.op.nextPoll(&c.detached, c.id, 0)
		if <-p.done; p.err != nil {
			return unavailable(p.err)
		}
		return c.actOn(p.view, attempt)
	}
	return c.queued(attempt)
}

// actOn takes a shared view, and compares c's own hash with it.
func (c *call) actOn(v View, attempt func(context.Context) reply) reply {
	if decide(v, c.hash, c.op.policy).attempts() {
		return c.queued(attempt)
	}
	return c.answer(v)
}

// await implements wait=.
func (c *call) await(ctx context.Context, attempt func(context.Context) reply) reply {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, c.op.wait)
	defer cancel()
	r := reply{problem: errInProgress}
	for r.problem == errInProgress {
		p := c.op.nextPoll(ctx, c.id, min(max(time.Since(start)/8, minPollPause), maxPollPause))
		select {
		case <-ctx.Done():
			return r
		case <-p.done:
		}
		if p.err == nil { // or else the next read may work
			r = c.actOn(p.view, attempt)
		}
	}
	return r
}
