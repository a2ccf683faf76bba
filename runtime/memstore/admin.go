package memstore

import (
	"context"
	"iter"
	"slices"

	"github.com/idemgen/idemgen/runtime/admin"
)

// Scan implements [admin.Store].
func (s *Store) Scan(_ context.Context, q admin.Query) iter.Seq2[admin.Entry, error] {
	return func(yield func(admin.Entry, error) bool) {
		for _, e := range s.entries(q) {
			if !yield(e, nil) {
				return
			}
		}
	}
}

func (s *Store) entries(q admin.Query) []admin.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	var entries []admin.Entry
	for id := range s.records {
		if admin.Compare(id, q.After) > 0 {
			entries = append(entries, admin.NewEntry(id, s.view(id)))
		}
	}
	slices.SortFunc(entries, func(a, b admin.Entry) int { return admin.Compare(a.ID(), b.ID()) })
	return entries
}

// Delete implements [admin.Store].
func (s *Store) Delete(_ context.Context, entries []admin.Entry) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.records)
	for _, e := range entries {
		if s.records[e.ID()].Revision == e.Revision {
			delete(s.records, e.ID())
		}
	}
	return before - len(s.records), nil
}
