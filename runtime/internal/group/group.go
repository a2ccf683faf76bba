// Package group lets concurrent callers of a store share round trips and commits.
// Nobody waits for company: a group is whoever arrived while others were in flight.
package group

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

const (
	// maxSenders is how many round trips may be under way before callers queue.
	maxSenders = 2
	maxMembers = 128
	// MaxBytes is the most that one member may carry, so that a large record holds
	// no small ones up, and a group stays under 2 MiB.
	MaxBytes = 16 << 10
	// stall is how long callers queue behind round trips that do not return.
	stall = 50 * time.Millisecond
)

// A Queue makes groups of requests of type R, which is a pointer that takes the result.
type Queue[R any] struct {
	// Send serves a group. It starts after each member has arrived.
	Send func(context.Context, []R)

	mu      sync.Mutex
	senders int
	waiting []*member[R]
	stalled *time.Timer
}

type member[R any] struct {
	ctx     context.Context
	request R
	taken   bool // into a group
	done    chan struct{}
}

// Do calls alone if few are under way, and otherwise has Send serve r in a group. It
// fails if ctx ends first, with [storage.ErrNotSent] unless r has left; r may then
// still be written to.
func (q *Queue[R]) Do(ctx context.Context, r R, alone func()) error {
	q.mu.Lock()
	if q.senders < maxSenders {
		q.senders++
		q.mu.Unlock()
		defer func() {
			if members := q.next(); members != nil {
				go q.drain(members)
			}
		}()
		alone()
		return nil
	}
	m := &member[R]{ctx: ctx, request: r, done: make(chan struct{})}
	if q.waiting = append(q.waiting, m); len(q.waiting) == 1 {
		q.watch()
	}
	q.mu.Unlock()
	select {
	case <-m.done:
		return nil
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !m.taken {
		return storage.NotSent(ctx.Err())
	}
	return ctx.Err()
}

// watch adds a sender unless one returns in time. q.mu must be held.
func (q *Queue[R]) watch() {
	if q.stalled != nil {
		q.stalled.Stop()
	}
	if len(q.waiting) > 0 {
		q.stalled = time.AfterFunc(stall, func() {
			q.mu.Lock()
			q.senders++
			q.mu.Unlock()
			q.drain(q.next())
		})
	}
}

// next returns a sender's next group, or retires the sender.
func (q *Queue[R]) next() (members []*member[R]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) > 0 && len(members) < maxMembers {
		// A claim whose caller has given up must not arrive late.
		if m := q.waiting[0]; m.ctx.Err() == nil {
			m.taken, members = true, append(members, m)
		}
		q.waiting[0], q.waiting = nil, q.waiting[1:]
	}
	if q.watch(); members == nil {
		q.senders--
	}
	return members
}

func (q *Queue[R]) drain(members []*member[R]) {
	for ; members != nil; members = q.next() {
		q.send(members)
		runtime.Gosched() // those who can run may join the next group
	}
}

// send gives up only when every member has. Its context has no member's values: a
// driver's tracer would log the whole group under that caller's name.
func (q *Queue[R]) send(members []*member[R]) {
	requests, limited := make([]R, len(members)), true
	var latest time.Time
	for i, m := range members {
		deadline, ok := m.ctx.Deadline()
		if requests[i], limited = m.request, limited && ok; deadline.After(latest) {
			latest = deadline
		}
	}
	ctx := context.Background()
	if limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, latest)
		defer cancel()
	}
	q.Send(ctx, requests)
	for _, m := range members {
		close(m.done)
	}
}
