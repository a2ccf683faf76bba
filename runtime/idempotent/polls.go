package idempotent

import (
	"context"
	"sync"
	"time"
)

// polls lets the duplicates of a request share each read of its key, so a thousand
// cost the store what one does, and none holds a connection.
type polls struct {
	mu       sync.Mutex
	attempts map[ID]bool  // a call has gone to the store itself
	byID     map[ID]*poll // the latest
}

// A poll is one read of a key. It starts after all who share it have arrived, so
// nobody gets a view from before their request.
type poll struct {
	timer   *time.Timer
	started bool
	done    chan struct{}
	view    View
	err     error
}

// lead reports whether c is the only call for its key, and must then call leave.
func (ps *polls) lead(c *call) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.attempts[c.id] {
		return false
	}
	if ps.attempts == nil {
		ps.attempts = map[ID]bool{}
	}
	ps.attempts[c.id] = true
	return true
}

func (ps *polls) leave(c *call) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	delete(ps.attempts, c.id)
}

// nextPoll returns the pending read of id, or schedules one after pause.
func (w *Wrapper) nextPoll(ctx context.Context, id ID, pause time.Duration) *poll {
	ps := &w.polls
	ps.mu.Lock()
	defer ps.mu.Unlock()
	last := ps.byID[id]
	if last != nil && !last.started {
		if pause == 0 {
			last.hurry()
		}
		return last
	}
	if ps.byID == nil {
		ps.byID = map[ID]*poll{}
	}
	p := &poll{done: make(chan struct{})}
	ps.byID[id] = p
	p.timer = time.AfterFunc(pause, func() {
		if last != nil {
			<-last.done
			last = nil // or a busy key would keep every poll it ever had
		}
		ps.mu.Lock()
		p.started = true
		ps.mu.Unlock()
		p.view, p.err = w.glance(ctx, id)
		ps.mu.Lock()
		defer ps.mu.Unlock()
		if close(p.done); ps.byID[id] == p {
			delete(ps.byID, id)
		}
	})
	return p
}

func (p *poll) hurry() {
	if p.timer.Stop() {
		p.timer.Reset(0)
	}
}

// wake brings the pending read of id forward.
func (ps *polls) wake(id ID) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.byID[id]; p != nil {
		p.hurry()
	}
}
