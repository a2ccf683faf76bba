package memstore

import (
	"context"
	"errors"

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
func (s *TxStore[TX]) Claim(_ context.Context, claim storage.Write, _ storage.TxOptions) (storage.Tx[TX], storage.View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	view := s.view(claim.ID)
	if view.Locked || !view.Vacant() {
		return nil, view, nil
	}
	s.locked[claim.ID] = true
	return &tx[TX]{s, claim.ID}, view, nil
}

// Begin implements [storage.TxStore].
func (s *TxStore[TX]) Begin(context.Context, string, storage.TxOptions) (storage.Tx[TX], error) {
	return &tx[TX]{store: s}, nil
}

type tx[TX any] struct {
	store   *TxStore[TX]
	claimed storage.ID // zero if none
}

func (t *tx[TX]) Handle() TX { return t.store.fake }

func (t *tx[TX]) Commit(_ context.Context, w *storage.Write) error {
	s := t.store
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.locked, t.claimed)
	if w == nil {
		return nil
	}
	old, exists := s.records[w.ID]
	if old.Revision != w.Expect && (exists || t.claimed != w.ID) {
		return errors.New("memstore: the record changed during the transaction")
	}
	s.put(*w)
	return nil
}

func (t *tx[TX]) Rollback(ctx context.Context) error { return t.Commit(ctx, nil) }
