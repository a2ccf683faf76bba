package memstore

import (
	"context"
	"fmt"

	"github.com/idemgen/idemgen/runtime/internal/guard"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A TxStore is a [Store] that also serves transactional methods.
type TxStore[TX any] struct {
	*Store
	fake TX
}

// WithTx returns an empty store that gives fake to every transactional method.
// It never calls fake, so it does not undo what a failed method did to it. A
// method that ignores its transaction can have nil: WithTx[pgx.Tx](nil).
func WithTx[TX any](fake TX) *TxStore[TX] {
	return &TxStore[TX]{New(), fake}
}

// Claim implements [storage.TxStore].
func (s *TxStore[TX]) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[TX], storage.View, error) {
	tx, views, err := s.ClaimAll(ctx, []storage.Write{claim}, o)
	return tx, views[0], err
}

// ClaimAll implements [storage.BatchStore].
func (s *TxStore[TX]) ClaimAll(_ context.Context, claims []storage.Write, _ storage.TxOptions) (storage.BatchTx[TX], []storage.View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, views := &tx[TX]{store: s}, make([]storage.View, len(claims))
	for i, claim := range claims {
		if views[i] = s.view(claim.ID); views[i].Free() {
			s.locked[claim.ID], t.held = true, append(t.held, claim)
		}
	}
	if t.held == nil {
		return nil, views, nil
	}
	return t, views, nil
}

// Begin implements [storage.TxStore].
func (s *TxStore[TX]) Begin(context.Context, string, storage.TxOptions) (storage.Tx[TX], error) {
	return &tx[TX]{store: s}, nil
}

type tx[TX any] struct {
	store *TxStore[TX]
	held  []storage.Write
}

func (t *tx[TX]) Handle() TX { return t.store.fake }

func (t *tx[TX]) Commit(ctx context.Context, w *storage.Write) error {
	return t.CommitAll(ctx, guard.Writes(w))
}

func (t *tx[TX]) CommitAll(_ context.Context, ws []storage.Write) error {
	s := t.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, claim := range t.held {
		delete(s.locked, claim.ID)
	}
	err := guard.CheckWrites(t.held, ws)
	for _, w := range ws {
		if old, exists := s.records[w.ID]; old.Revision != w.Expect && (exists || t.held == nil) {
			err = guard.ErrChanged
		}
	}
	if err != nil {
		return fmt.Errorf("memstore: %w", err)
	}
	for _, w := range ws {
		s.put(w)
	}
	return nil
}

func (t *tx[TX]) Rollback(ctx context.Context) error {
	_ = t.CommitAll(ctx, nil) // frees the keys, and stores nothing
	return nil
}
