package memstore

import (
	"context"
	"slices"

	"github.com/idemgen/idemgen/runtime/storage"
)

// Due implements [storage.ResumeStore].
func (s *Store) Due(_ context.Context, q storage.DueQuery) (due []storage.Due, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	for id, r := range s.records {
		open := r.State == storage.StateProcessing || r.State == storage.StateQueued || r.State == storage.StateUnknown
		if open && !now.Before(r.ExpiresAt) && !s.locked[id] && slices.Contains(q.Operations, r.Operation) {
			due = append(due, storage.Due{ID: id, View: s.view(id)})
		}
	}
	slices.SortFunc(due, func(a, b storage.Due) int { return a.View.Record.ExpiresAt.Compare(b.View.Record.ExpiresAt) })
	due = due[:min(len(due), q.Limit)]
	for _, d := range due {
		r := *d.View.Record
		r.ExpiresAt = now.Add(q.Reserve)
		s.records[d.ID] = r
	}
	return due, nil
}

// Queued implements [storage.ResumeStore].
func (s *Store) Queued(_ context.Context, operations []string, _ int) (n int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.records {
		if r.State == storage.StateQueued && !r.Held() && slices.Contains(operations, r.Operation) {
			n++
		}
	}
	return n, nil
}

// Waiting implements [storage.FairStore].
func (s *Store) Waiting(_ context.Context, operations []string, _ int) (all []storage.Waiting, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	for id, r := range s.records {
		if !r.State.Final() && r.State != storage.StateRetryable && !r.Held() && slices.Contains(operations, r.Operation) {
			all = append(all, storage.Waiting{ID: id, Queued: r.State == storage.StateQueued, DueIn: r.ExpiresAt.Sub(now), Pause: r.ExpiresAt.Sub(r.UpdatedAt)})
		}
	}
	return all, nil
}
