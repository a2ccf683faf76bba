// Package memstore keeps records in memory, for unit tests. It forgets them
// when the process ends, so it protects nothing in production.
package memstore

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// A Store serves leased methods. Use [WithTx] for transactional ones.
type Store struct {
	mu      sync.Mutex
	records map[storage.ID]storage.Record
	locked  map[storage.ID]bool
	ahead   time.Duration
}

// New returns an empty store.
func New() *Store {
	return &Store{records: map[storage.ID]storage.Record{}, locked: map[storage.ID]bool{}}
}

// Advance moves the store's clock forward, to expire records and leases without
// waiting.
func (s *Store) Advance(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ahead += d
}

// Get implements [storage.Store].
func (s *Store) Get(_ context.Context, id storage.ID) (storage.View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view(id), nil
}

// Swap implements [storage.Store].
func (s *Store) Swap(_ context.Context, w storage.Write) (storage.View, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.records[w.ID]
	claims := w.Record.State == storage.StateProcessing && w.Record.Owner != old.Owner
	ok := old.Revision == w.Expect && (!claims || !s.locked[w.ID])
	if ok {
		s.put(w)
	}
	return s.view(w.ID), ok, nil
}

// Renew implements [storage.Store].
func (s *Store) Renew(_ context.Context, id storage.ID, owner int64, lease time.Duration) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.records[id]
	if r.State != storage.StateProcessing || r.Owner != owner {
		return false, nil
	}
	r.ExpiresAt = s.now().Add(lease)
	s.records[id] = r
	return true, nil
}

// Sweep implements [storage.Store].
func (s *Store) Sweep(_ context.Context, limit int) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, n := s.now(), 0
	for id, r := range s.records {
		if n == limit {
			break
		}
		if (storage.View{Record: &r, Now: now}).State() == storage.StateAbsent {
			delete(s.records, id)
			n++
		}
	}
	return n, nil
}

func (s *Store) now() time.Time { return time.Now().Add(s.ahead) }

func (s *Store) view(id storage.ID) storage.View {
	v := storage.View{Now: s.now(), Locked: s.locked[id]}
	if r, ok := s.records[id]; ok {
		v.Record = new(r)
	}
	return v
}

func (s *Store) put(w storage.Write) {
	r := w.Record
	r.Body = bytes.Clone(r.Body) // the original goes on to a ResponseWriter
	r.UpdatedAt = s.now()
	r.ExpiresAt = r.UpdatedAt.Add(w.TTL)
	if r.CreatedAt.IsZero() {
		r.CreatedAt = r.UpdatedAt
	}
	s.records[w.ID] = r
}
