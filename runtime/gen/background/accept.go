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
	ctx := c.Context()
	d, err := r.databaseOf(ctx, c.ID.Scope)
	if err != nil {
		return engine.Unavailable(err)
	}
	full := d.checkBacklog(ctx)
	spare := errors.Is(full, errFull) && d.takeSpare(ctx, c.ID.Scope)
	if spare {
		full = nil
	}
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
	if !spare {
		d.backlog.size.Add(1)
	}
	d.hurry()
	return engine.Reply{Refusal: contract.InProgress, Accepted: true}
}

// A backlog is the number of queued requests.
type backlog struct {
	size     atomic.Int64 // count, and what has been accepted since
	counting sync.Mutex   // guards count and counted
	count    int64
	counted  time.Time

	listing sync.Mutex     // guards the rest, which is needed only while it is full
	byScope map[string]int // as listed, and what has been accepted since
	total   int
	until   time.Time
}

var errFull = errors.New("the backlog has reached its limit")

// spareShares is how many scopes it takes to fill the spare places.
const spareShares = 100

// takeSpare keeps a full backlog open to the scopes that have little of it. It has as many
// spare places again, of which a scope can use a hundredth.
func (d *database) takeSpare(ctx context.Context, scope string) bool {
	b, limit := &d.backlog, d.config.MaxBacklog
	b.listing.Lock()
	defer b.listing.Unlock()
	if d.fair != nil && !time.Now().Before(b.until) {
		waiting, until, err := d.waiting(d.engine.StoreContext(ctx), d.async)
		if b.byScope, b.total, b.until = nil, 0, until; err != nil {
			return false
		}
		b.byScope = map[string]int{}
		for _, w := range waiting {
			if w.Queued {
				b.byScope[w.ID.Scope]++
				b.total++
			}
		}
	}
	if b.byScope == nil || b.total-limit >= limit || b.byScope[scope] >= max(limit/spareShares, 1) {
		return false
	}
	b.byScope[scope]++
	b.total++
	return true
}

// checkBacklog counts once for each look for work, and adds what this runner has
// accepted since. That may be done already, so it counts again before it refuses.
func (d *database) checkBacklog(ctx context.Context) error {
	b, limit := &d.backlog, int64(d.config.MaxBacklog)
	if !b.counting.TryLock() {
		if b.size.Load() < limit {
			return nil
		}
		b.counting.Lock()
	}
	defer b.counting.Unlock()
	size := b.size.Load()
	if time.Since(b.counted) >= d.engine.Pace() || size >= limit && size > b.count {
		n, err := d.store.Queued(d.engine.StoreContext(ctx), d.async, d.config.MaxBacklog)
		if b.count, b.counted = size, time.Now(); err != nil {
			return err
		}
		b.count = int64(n)
		size = b.size.Add(b.count - size)
	}
	if size >= limit {
		return fmt.Errorf("%w of %d requests", errFull, limit)
	}
	return nil
}
