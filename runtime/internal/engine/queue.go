package engine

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
	// overtime is how long past its timeout a method keeps its place in a queue.
	overtime = time.Second
	// maxPassed is how many callers may go before the background gets a turn.
	maxPassed = 4
)

var errOverloaded = errors.New("too many calls are waiting")

// A rank says who goes first in a queue.
type rank int

const (
	nested     rank = iota // a running method is waiting for it
	fresh                  // a caller is
	background             // nobody is, so all such work has at most half of the places
	ranks
)

// A queue lets a limited number of calls go on at once, by rank and then in order
// of arrival.
type queue struct {
	mu      sync.Mutex
	limit   int
	used    [ranks]int
	waiting [ranks]list.List // of *waiter
	passed  int              // callers who have gone before the waiting background

	pool  any // if it is in pools
	users int // guarded by pools
}

// A place is one in a queue. The zero value is none.
type place struct {
	queue atomic.Pointer[queue]
	rank  rank
	// heir is set if the holder of a place may begin this one's transaction as it leaves.
	heir *transaction
}

type waiter struct {
	place   *place
	turn    chan struct{}
	granted bool // it is out of the line, and its turn has come or is about to
}

// take returns once the caller has a place in q, or has given up.
func (p *place) take(ctx context.Context, q *queue, limit int, patience time.Duration, r rank) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.limit = limit
	switch q.admit(); {
	case q.hasRoom(r):
		q.used[r]++
	case r != nested && q.waiting[r].Len() >= maxWaiting:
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

func (q *queue) hasRoom(r rank) bool {
	return q.used[nested]+q.used[fresh]+q.used[background] < q.limit && (r != background || 2*q.used[r] < q.limit)
}

// wait releases q.mu meanwhile.
func (q *queue) wait(ctx context.Context, p *place, r rank, patience time.Duration) error {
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
		if q.mu.Lock(); ctx.Err() == nil || p.heir != nil && p.heir.handover != nil {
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
func (q *queue) admit() {
	for r := q.next(); r != ranks; r = q.next() {
		close(q.grant(r).turn)
		if q.used[r]++; r == background {
			q.passed = 0
		} else if q.waiting[background].Len() > 0 {
			q.passed++
		}
	}
}

func (q *queue) grant(r rank) *waiter {
	w, _ := q.waiting[r].Remove(q.waiting[r].Front()).(*waiter)
	w.granted = true
	return w
}

// bequeath gives p to the waiter whose turn is next, if that is a transaction of e. The
// caller still has the connection, and closes the waiter's turn once it is done with it.
func (p *place) bequeath(e *Engine) *waiter {
	q := p.queue.Load()
	if q == nil || p.rank != fresh {
		return nil
	}
	q.mu.Lock()
	first := q.waiting[fresh].Front()
	var w *waiter
	if first != nil && q.waiting[nested].Len()+q.waiting[background].Len() == 0 {
		w, _ = first.Value.(*waiter)
	}
	if w == nil || w.place.heir == nil || w.place.heir.call.engine != e || !p.queue.CompareAndSwap(q, nil) {
		q.mu.Unlock()
		return nil
	}
	q.grant(fresh)
	q.mu.Unlock()
	usePool(q.pool, -1)
	return w
}

// next returns the rank whose turn it is, or ranks if there is none.
func (q *queue) next() rank {
	order := [...]rank{nested, fresh, background}
	if q.passed >= maxPassed {
		order = [...]rank{nested, background, fresh}
	}
	for _, r := range order {
		if q.waiting[r].Len() > 0 && q.hasRoom(r) {
			return r
		}
	}
	return ranks
}

// leave may be called more than once, and from any goroutine.
func (p *place) leave() {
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
