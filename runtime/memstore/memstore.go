// Package memstore keeps records in memory, for unit tests. It forgets them
// when the process ends, so it protects nothing in production.
package memstore

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// A Store serves leased methods. Use [WithTx] for transactional ones.
type Store struct {
	mu      sync.Mutex
	records map[idempotent.ID]idempotent.Record
	locked  map[idempotent.ID]bool
	ahead   time.Duration
}

// New returns an empty store.
func New() *Store {
	return &Store{records: map[idempotent.ID]idempotent.Record{}, locked: map[idempotent.ID]bool{}}
}

// Advance moves the store's clock forward, to expire records and leases without
// waiting.
func (s *Store) Advance(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ahead += d
}

// Get implements [idempotent.Store].
func (s *Store) Get(_ context.Context, id idempotent.ID) (idempotent.View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view(id), nil
}

// Swap implements [idempotent.Store].
func (s *Store) Swap(_ context.Context, w idempotent.Write) (idempotent.View, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.records[w.ID]
	claims := w.Record.State == idempotent.StateProcessing && w.Record.Owner != old.Owner
	ok := old.Revision == w.Expect && (!claims || !s.locked[w.ID])
	if ok {
		s.put(w)
	}
	return s.view(w.ID), ok, nil
}

// Renew implements [idempotent.Store].
func (s *Store) Renew(_ context.Context, id idempotent.ID, owner int64, lease time.Duration) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.records[id]
	if r.State != idempotent.StateProcessing || r.Owner != owner {
		return false, nil
	}
	r.ExpiresAt = s.now().Add(lease)
	s.records[id] = r
	return true, nil
}

// Sweep implements [idempotent.Store].
func (s *Store) Sweep(_ context.Context, limit int) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, n := s.now(), 0
	for id, r := range s.records {
		if n == limit {
			break
		}
		if (idempotent.View{Record: &r, Now: now}).State() == idempotent.StateAbsent {
			delete(s.records, id)
			n++
		}
	}
	return n, nil
}

func (s *Store) now() time.Time { return time.Now().Add(s.ahead) }

func (s *Store) view(id idempotent.ID) idempotent.View {
	v := idempotent.View{Now: s.now(), Locked: s.locked[id]}
	if r, ok := s.records[id]; ok {
		v.Record = new(r)
	}
	return v
}

func (s *Store) put(w idempotent.Write) {
	r := w.Record
	r.Body = bytes.Clone(r.Body) // the original goes on to a ResponseWriter
	r.UpdatedAt = s.now()
	r.ExpiresAt = r.UpdatedAt.Add(w.TTL)
	if r.CreatedAt.IsZero() {
		r.CreatedAt = r.UpdatedAt
	}
	s.records[w.ID] = r
}
