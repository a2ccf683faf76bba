package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A resumer makes the attempts that no caller is waiting to make.
type resumer struct {
	store      storage.ResumeStore
	operations []string // those that store their requests
	async      []string
	wake       chan struct{}
	busy       atomic.Int64
	more       atomic.Bool // the last look may have left work that is due

	backlog  atomic.Int64 // count, and what has been accepted since
	counting sync.Mutex   // guards count and counted
	count    int64
	counted  time.Time
}

func (r *resumer) add(store storage.Store, op *Operation) error {
	if op.Restore == nil {
		return nil
	}
	if r.operations = append(r.operations, op.Name); op.Policy.Async {
		r.async = append(r.async, op.Name)
	}
	if r.store, _ = store.(storage.ResumeStore); r.store == nil {
		return fmt.Errorf("unknown=resume and async=true need a storage.ResumeStore, and a %T is none", store)
	}
	return nil
}

func (r *resumer) hurry() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// reserve is how long a record is left to the instance that has found it due.
func (e *Engine) reserve() time.Duration { return cmp.Or(e.Lease, defaultLease) }

// pace is a second, unless the lease is short. It is the time between two looks
// for work, and the first back-off.
func (e *Engine) pace() time.Duration { return min(time.Second, e.reserve()/5) }

// backoff doubles with each attempt, up to a quarter of an hour at the usual pace.
func (e *Engine) backoff(resumes int) time.Duration {
	return e.pause(e.pace() << min(resumes, 10))
}

func (e *Engine) pause(d time.Duration) time.Duration {
	d = min(max(d, e.pace()), 900*e.pace())
	return d/2 + rand.N(d/2)
}

func (c *Call) logIfHeld(v storage.View, cause error) {
	if c.Payload != nil && v.Record.Held() {
		c.log(slog.LevelError, heldAdvice, cause)
	}
}

// attemptSince describes c's attempt at a record that was created at that time.
func (c *Call) attemptSince(created, now time.Time) machine.Attempt {
	a := machine.Attempt{TTL: c.op.TTL}
	if c.Payload != nil {
		a.HasRequest, a.Recovers, a.Backoff = true, !c.op.Policy.Holds(), c.engine.backoff(c.resumes)
		a.Last = c.resumes >= c.engine.MaxResumes || now.Sub(created) >= c.op.TTL
	}
	return a
}

// resumeDue takes as much work as there are free workers, until Shutdown.
func (e *Engine) resumeDue() {
	r, tick := &e.resumer, time.NewTicker(e.pace())
	defer tick.Stop()
	for failing := false; ; {
		if free := e.Workers - int(r.busy.Load()); free > 0 {
			err := e.takeDue(free)
			if err != nil && !failing && e.closing.Err() == nil {
				e.Log(e.closing, slog.LevelWarn, "unfinished work cannot be looked for now", "", "", err)
			}
			failing = err != nil
		}
		select {
		case <-e.closing.Done():
			return
		case <-tick.C:
		case <-r.wake:
		}
	}
}

func (e *Engine) takeDue(limit int) error {
	r := &e.resumer
	ctx, cancel := context.WithTimeout(e.closing, e.StoreTimeout)
	defer cancel()
	found, err := r.store.Due(ctx, storage.DueQuery{Operations: r.operations, Limit: limit, Reserve: e.reserve()})
	r.more.Store(len(found) == limit)
	r.busy.Add(int64(len(found)))
	for _, due := range found {
		e.running.Go(func() {
			// A method that hangs must not take a worker for good.
			done := sync.OnceFunc(func() {
				if r.busy.Add(-1); r.more.Load() {
					r.hurry()
				}
			})
			defer done()
			op := e.operations[due.View.Record.Operation]
			defer time.AfterFunc(op.Timeout+2*e.StoreTimeout, done).Stop()
			if err := e.resume(op, due); err != nil && e.closing.Err() == nil {
				e.Log(e.closing, slog.LevelWarn, "a stored request could not be resumed now", op.Name, due.ID.Key, err)
			}
		})
	}
	if len(found) == limit && int(r.busy.Load()) < e.Workers {
		r.hurry()
	}
	return err
}
