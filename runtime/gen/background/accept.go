package background

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/admission"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/storage"
)

// accept stores the request of an async method, for an attempt in the background.
func (r *runner) accept(c *engine.Call) engine.Reply {
	var connection admission.Place
	if err := c.TakeConnection(&connection); err != nil {
		return engine.Unavailable(err)
	}
	defer connection.Leave()
	var view storage.View
	var err error
	ctx := c.Context()
	full := r.checkBacklog(ctx)
	if full != nil { // a request that is stored already still gets its answer
		if view, err = r.engine.Get(ctx, c.ID); err != nil {
			return engine.Unavailable(err)
		}
	}
	view, err = r.engine.Update(ctx, view, func(v storage.View) (storage.Write, error) {
		if action, _ := c.Decide(v, c.Policy()); action != machine.Accept {
			return storage.Write{}, engine.ErrStop
		}
		earlier, err := c.Follow(v)
		return c.Write(v, engine.Token(), c.Unfinished(storage.StateQueued, earlier.Steps, nil), 0), errors.Join(full, err)
	})
	switch {
	case errors.Is(err, engine.ErrStop):
		return c.Answer(view)
	case err != nil:
		return engine.Unavailable(err)
	}
	r.backlog.size.Add(1)
	r.hurry()
	return engine.Reply{Refusal: contract.InProgress, Accepted: true}
}

// A backlog is the number of queued requests.
type backlog struct {
	size     atomic.Int64 // count, and what has been accepted since
	counting sync.Mutex   // guards count and counted
	count    int64
	counted  time.Time
}

// checkBacklog counts once for each look for work, and adds what this runner has
// accepted since. That may be done already, so it counts again before it refuses.
func (r *runner) checkBacklog(ctx context.Context) error {
	b, limit := &r.backlog, int64(r.config.MaxBacklog)
	if !b.counting.TryLock() {
		if b.size.Load() < limit {
			return nil
		}
		b.counting.Lock()
	}
	defer b.counting.Unlock()
	size := b.size.Load()
	if time.Since(b.counted) >= r.engine.Pace() || size >= limit && size > b.count {
		n, err := r.store.Queued(r.engine.StoreContext(ctx), r.async, r.config.MaxBacklog)
		if b.count, b.counted = size, time.Now(); err != nil {
			return err
		}
		b.count = int64(n)
		size = b.size.Add(b.count - size)
	}
	if size >= limit {
		return fmt.Errorf("the backlog has reached its limit of %d requests", limit)
	}
	return nil
}
