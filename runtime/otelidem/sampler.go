package otelidem

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/idemgen/idemgen/runtime/admin"
)

const (
	// patience is how long a collection waits for a new reading. It is well within
	// a scraper's timeout.
	patience    = 2 * time.Second
	readTimeout = time.Minute
	restFactor  = 19
)

// A reading is the store's unresolved work at one time. It is never modified.
type reading struct {
	ok                bool
	operations        map[string]admin.Summary
	stuckTransactions int64
	stuckUnknown      bool // none is known to be stuck, but one may be
	// firstSeen times the transactions whose age the server hides.
	firstSeen map[admin.Transaction]sighting
}

type sighting struct {
	at time.Time
	// late means that there was no reading just before, so it may be of any age.
	late bool
}

// A sampler keeps a slow store from holding collections up, and frequent
// collections from loading the store. Redis has to walk all its keys to count.
type sampler struct {
	life       context.Context
	store      admin.Store
	stuckAfter time.Duration

	mu      sync.Mutex
	last    reading
	due     time.Time
	pending chan struct{} // closed when the read under way ends
}

func (s *sampler) sample(ctx context.Context) reading {
	if done := s.refresh(); done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		case <-time.After(patience):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

// refresh starts a read if one is due, and returns the one under way, if any.
func (s *sampler) refresh() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == nil && !time.Now().Before(s.due) {
		s.pending = make(chan struct{})
		go s.update(s.last)
	}
	return s.pending
}

func (s *sampler) update(last reading) {
	start := time.Now()
	next, err := s.read(last)
	rest := restFactor * time.Since(start)
	if err != nil {
		// One read that hangs must not leave the gauges missing for long.
		next, rest = reading{operations: last.operations}, min(rest, readTimeout)
		if s.life.Err() == nil {
			otel.Handle(fmt.Errorf("otelidem: counting unresolved records: %w", err))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.pending)
	s.last, s.due, s.pending = next, time.Now().Add(rest), nil
}

func (s *sampler) read(last reading) (reading, error) {
	ctx, cancel := context.WithTimeout(s.life, readTimeout)
	defer cancel()
	summaries, err := admin.Stats(ctx, s.store, admin.CountQuery{Unresolved: true, StuckAfter: s.stuckAfter})
	if err != nil {
		return reading{}, err
	}
	r := reading{ok: true, operations: map[string]admin.Summary{}}
	// Some backends go on showing the last value of a series that just ends.
	for operation := range last.operations {
		r.operations[operation] = admin.Summary{}
	}
	for _, summary := range summaries {
		r.operations[summary.Operation] = summary
	}
	transactions, err := admin.Transactions(ctx, s.store)
	_, visible := s.store.(admin.TransactionLister)
	r.countStuck(transactions, last, s.stuckAfter)
	r.stuckUnknown = r.stuckUnknown || !visible
	return r, err
}

func (r *reading) countStuck(transactions []admin.Transaction, last reading, stuckAfter time.Duration) {
	r.firstSeen = map[admin.Transaction]sighting{}
	doubt := false
	for _, t := range transactions {
		age := t.Age
		if t.Hidden {
			seen, ok := last.firstSeen[t]
			if !ok {
				seen = sighting{at: time.Now(), late: !last.ok}
			}
			r.firstSeen[t], age, doubt = seen, time.Since(seen.at), doubt || seen.late
		}
		if age >= stuckAfter {
			r.stuckTransactions++
		}
	}
	r.stuckUnknown = doubt && r.stuckTransactions == 0
}
