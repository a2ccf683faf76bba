package idempotent

import (
	"context"
	"sync"
	"time"
)

// flights are the transactional methods that this wrapper is running. They let
// a duplicate be answered without taking a connection, and keep it out of the
// gap between a rollback and the storing of a final error. The guarantee does
// not depend on them.
type flights struct {
	mu   sync.Mutex
	byID map[ID]flight
}

type flight struct {
	call  *call
	until time.Time // a method that hangs does not keep its key for ever
}

func (f *flights) active(id ID) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	other, ok := f.byID[id]
	return ok && time.Now().Before(other.until)
}

// start reports whether c is now the call that is running for its key.
func (f *flights) start(c *call, limit time.Duration) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	if now.Before(f.byID[c.id].until) {
		return false
	}
	if f.byID == nil {
		f.byID = map[ID]flight{}
	}
	f.byID[c.id] = flight{c, now.Add(limit)}
	return true
}

// land ends c's flight, and wakes those who wait for it.
func (w *Wrapper) land(c *call) {
	w.flights.mu.Lock()
	if w.flights.byID[c.id].call == c {
		delete(w.flights.byID, c.id)
	}
	w.flights.mu.Unlock()
	w.polls.wake(c.id)
}

// glance reads a key for a caller that does not mean to claim it.
func (w *Wrapper) glance(ctx context.Context, id ID) (View, error) {
	if w.flights.active(id) {
		return View{Locked: true}, nil
	}
	return w.get(ctx, id)
}
