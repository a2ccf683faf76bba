package memstore

import (
	"context"
	"iter"
	"slices"

	"github.com/idemgen/idemgen/runtime/storage"
)

// Scan implements admin.Store.
func (s *Store) Scan(_ context.Context, q storage.Query) iter.Seq2[storage.Item, error] {
	return func(yield func(storage.Item, error) bool) {
		for _, e := range s.items(q) {
			if !yield(e, nil) {
				return
			}
		}
	}
}

func (s *Store) items(q storage.Query) []storage.Item {
	s.mu.Lock()
	defer s.mu.Unlock()
	var items []storage.Item
	for id := range s.records {
		if storage.Compare(id, q.After) > 0 {
			items = append(items, storage.Item{ID: id, View: s.view(id)})
		}
	}
	slices.SortFunc(items, func(a, b storage.Item) int { return storage.Compare(a.ID, b.ID) })
	return items
}

// Delete implements admin.Store.
func (s *Store) Delete(_ context.Context, items []storage.Item) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.records)
	for _, e := range items {
		if s.records[e.ID].Revision == e.View.Revision() {
			delete(s.records, e.ID)
		}
	}
	return before - len(s.records), nil
}
