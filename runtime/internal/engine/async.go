package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/storage"
)

// accept stores the request for an attempt in the background.
func (c *Call) accept(ctx context.Context) Reply {
	var connection place
	if err := c.takeForClaim(&connection); err != nil {
		return unavailable(err)
	}
	defer connection.leave()
	var view storage.View
	var err error
	full := c.engine.checkBacklog(ctx)
	if full != nil { // a request that is stored already still gets its answer
		if view, err = c.engine.get(ctx, c.ID); err != nil {
			return unavailable(err)
		}
	}
	view, err = c.engine.update(ctx, view, func(v storage.View) (storage.Write, error) {
		if action, _ := c.decide(v, c.policy()); action != machine.Accept {
			return storage.Write{}, errStop
		}
		earlier, err := c.follow(v)
		return c.write(v, token(), c.unfinished(storage.StateQueued, earlier.Steps, nil), 0), errors.Join(full, err)
	})
	switch {
	case errors.Is(err, errStop):
		return c.answer(view)
	case err != nil:
		return unavailable(err)
	}
	c.engine.resumer.backlog.Add(1)
	c.engine.resumer.hurry()
	return Reply{Refusal: contract.InProgress, Accepted: true}
}

// checkBacklog counts once for each look for work, and adds what this engine has
// accepted since. That may be done already, so it counts again before it refuses.
func (e *Engine) checkBacklog(ctx context.Context) error {
	r, limit := &e.resumer, int64(e.MaxBacklog)
	if !r.counting.TryLock() {
		if r.backlog.Load() < limit {
			return nil
		}
		r.counting.Lock()
	}
	defer r.counting.Unlock()
	backlog := r.backlog.Load()
	if time.Since(r.counted) >= e.pace() || backlog >= limit && backlog > r.count {
		ctx = e.storeContext(ctx)
		n, err := r.store.Queued(ctx, r.async, e.MaxBacklog)
		if r.count, r.counted = backlog, time.Now(); err != nil {
			return err
		}
		r.count = int64(n)
		backlog = r.backlog.Add(r.count - backlog)
	}
	if backlog >= limit {
		return fmt.Errorf("the backlog has reached its limit of %d requests", limit)
	}
	return nil
}

// resumeTransaction makes an attempt at a queued transactional call. A crash would
// roll back any count made inside the transaction, so the attempt is counted first.
func (c *Call) resumeTransaction(ctx context.Context) Reply {
	e, found := c.engine, *c.Due
	earlier, err := c.follow(found)
	if c.count(); err != nil {
		return unavailable(err)
	}
	w := c.write(found, token(), c.unfinished(storage.StateQueued, earlier.Steps, ErrLapsed), e.reserve()+e.backoff(c.resumes-1))
	counted, ok, err := e.swap(ctx, w)
	if err != nil {
		return unavailable(err)
	} else if !ok {
		return c.answer(counted)
	}
	start, reply := time.Now(), c.transact(ctx)
	if reply.Cause == nil && reply.Refusal == nil {
		return reply
	}
	if !c.ran { // as when callers have all the connections
		c.attempts, c.resumes = earlier.Attempts, earlier.Resumes
	}
	// This write is refused if the attempt has stored a final error, or a rival has won.
	attempt := c.attemptSince(found.Record.CreatedAt, counted.Now.Add(time.Since(start)))
	attempt.Retried = true
	state, ttl := machine.Leave(attempt, machine.Retry)
	content := c.unfinished(state, earlier.Steps, reply.Cause)
	content.Safe = state == storage.StateUnknown
	if view, ok, _ := e.swap(ctx, c.write(counted, w.Record.Owner, content, ttl)); ok { // or else it is due later
		c.logIfHeld(view, reply.Cause)
	}
	return reply
}
