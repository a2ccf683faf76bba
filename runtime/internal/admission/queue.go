// Package admission decides when a call may start.
package admission

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxWaiting = 10_000
	// maxPassed is how many callers may go before the background gets a turn.
	maxPassed = 4
)

var errOverloaded = errors.New("too many calls are waiting")

// A Rank says who goes first in a queue.
type Rank int

// The ranks.
const (
	Nested     Rank = iota // a running method is waiting for it
	Fresh                  // a caller is
	Background             // nobody is, so all such work has at most half of the places
	ranks
)

// A Queue lets a limited number of calls go on at once, by rank and then in order
// of arrival.
type Queue struct {
	mu      sync.Mutex
	limit   int
	used    [ranks]int
	waiting [ranks]list.List // of *waiter
	passed  int              // callers who have gone before the waiting background

	pool  any // if it is in pools
	users int // guarded by pools
}

// A Place is one in a queue. The zero value is none.
type Place struct {
	queue atomic.Pointer[Queue]
	rank  Rank
	// Successor is set if the holder of a place may begin this one's transaction as it leaves.
	Successor Successor
}

// A Successor is a transaction that is waiting for a connection.
type Successor interface {
	// HasBegun reports whether another call has begun it, so that it must not give up.
	HasBegun() bool
}

type waiter struct {
	place   *Place
	turn    chan struct{}
	granted bool // it is out of the line, and its turn has come or is about to
}

// Take returns once the caller has a place in q, or has given up.
func (p *Place) Take(ctx context.Context, q *Queue, limit int, patience time.Duration, r Rank) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.limit = limit
	switch q.admit(); {
	case q.hasRoom(r):
		q.used[r]++
	case r != Nested && q.waiting[r].Len() >= maxWaiting:
		return errOverloaded
	default:
		if err := q.wait(ctx, p, r, patience); err != nil {
			return err
		}
	}
	p.rank = r
	p.queue.Store(q)
	return nil
}

func (q *Queue) hasRoom(r Rank) bool {
	return q.used[Nested]+q.used[Fresh]+q.used[Background] < q.limit && (r != Background || 2*q.used[r] < q.limit)
}

// wait releases q.mu meanwhile.
func (q *Queue) wait(ctx context.Context, p *Place, r Rank, patience time.Duration) error {
	w := &waiter{place: p, turn: make(chan struct{})}
	element := q.waiting[r].PushBack(w)
	q.mu.Unlock()
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-w.turn:
	case <-ctx.Done():
	case <-timer.C:
	}
	q.mu.Lock()
	if w.granted {
		q.mu.Unlock()
		<-w.turn
		if q.mu.Lock(); ctx.Err() == nil || p.Successor != nil && p.Successor.HasBegun() {
			return nil
		}
		q.used[r]--
		q.admit()
	} else {
		q.waiting[r].Remove(element)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w, and this one had no turn within %v", errOverloaded, patience)
}

// admit gives the free places to those who wait. q.mu must be held.
func (q *Queue) admit() {
	for r := q.next(); r != ranks; r = q.next() {
		close(q.grant(r).turn)
		if q.used[r]++; r == Background {
			q.passed = 0
		} else if q.waiting[Background].Len() > 0 {
			q.passed++
		}
	}
}

func (q *Queue) grant(r Rank) *waiter {
	w, _ := q.waiting[r].Remove(q.waiting[r].Front()).(*waiter)
	w.granted = true
	return w
}

// PassOn gives p to the waiter whose turn is next, if that has a successor which accept
// takes. The caller still has the connection, and calls wake once it is done with it.
func (p *Place) PassOn(accept func(Successor) bool) (wake func()) {
	q := p.queue.Load()
	if q == nil || p.rank != Fresh {
		return nil
	}
	q.mu.Lock()
	first := q.waiting[Fresh].Front()
	var w *waiter
	if first != nil && q.waiting[Nested].Len()+q.waiting[Background].Len() == 0 {
		w, _ = first.Value.(*waiter)
	}
	if w == nil || w.place.Successor == nil || !accept(w.place.Successor) || !p.queue.CompareAndSwap(q, nil) {
		q.mu.Unlock()
		return nil
	}
	q.grant(Fresh)
	q.mu.Unlock()
	usePool(q.pool, -1)
	return func() { close(w.turn) }
}

// next returns the rank whose turn it is, or ranks if there is none.
func (q *Queue) next() Rank {
	order := [...]Rank{Nested, Fresh, Background}
	if q.passed >= maxPassed {
		order = [...]Rank{Nested, Background, Fresh}
	}
	for _, r := range order {
		if q.waiting[r].Len() > 0 && q.hasRoom(r) {
			return r
		}
	}
	return ranks
}

// Leave may be called more than once, and from any goroutine.
func (p *Place) Leave() {
	q := p.queue.Swap(nil)
	if q == nil {
		return
	}
	q.mu.Lock()
	q.used[p.rank]--
	q.admit()
	if q.mu.Unlock(); q.pool != nil {
		usePool(q.pool, -1)
	}
}
