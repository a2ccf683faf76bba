package idempotent

import (
	"context"
	"sync"
	"time"
)

const (
	minPollPause = 2 * time.Millisecond
	maxPollPause = 100 * time.Millisecond
)

// polls lets all who wait for a key share each read of it, so a thousand
// duplicates cost the store what one does, and none holds a connection.
type polls struct {
	mu   sync.Mutex
	byID map[ID]*poll
}

// A poll is the next read of a key.
type poll struct {
	timer *time.Timer
	done  chan struct{}
	view  View
	err   error
}

// nextPoll returns the pending read of id, or schedules one after pause.
func (w *Wrapper) nextPoll(ctx context.Context, id ID, pause time.Duration) *poll {
	w.polls.mu.Lock()
	defer w.polls.mu.Unlock()
	if p := w.polls.byID[id]; p != nil {
		return p
	}
	if w.polls.byID == nil {
		w.polls.byID = map[ID]*poll{}
	}
	p := &poll{done: make(chan struct{})}
	w.polls.byID[id] = p
	p.timer = time.AfterFunc(pause, func() {
		p.view, p.err = w.glance(ctx, id)
		w.polls.mu.Lock()
		defer w.polls.mu.Unlock()
		delete(w.polls.byID, id)
		close(p.done)
	})
	return p
}

// wake brings the pending read of id forward.
func (ps *polls) wake(id ID) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.byID[id]; p != nil && p.timer.Stop() {
		p.timer.Reset(0)
	}
}

// await implements wait=. Each waiter compares its own hash with the shared view.
func (c *call) await(ctx context.Context, attempt func() reply) reply {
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
		switch {
		case p.err != nil: // the next read may work
		case decide(p.view, c.hash, c.op.policy).attempts():
			r = attempt()
		default:
			r = c.answer(p.view)
		}
	}
	return r
}
