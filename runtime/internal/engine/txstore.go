package engine

import (
	"context"

	"github.com/idemgen/idemgen/runtime/storage"
)

// A Tx is a [storage.Tx] of any type.
type Tx interface {
	Commit(context.Context, *storage.Write) error
	Rollback(context.Context) error
}

// A TxStore is a [storage.TxStore] of any type. [Transactions] makes one.
type TxStore interface {
	// claim takes several keys only if claimsAll says that it can.
	claim(context.Context, []storage.Write, storage.TxOptions) (Tx, []storage.View, error)
	claimsAll() bool
	begin(context.Context, string, storage.TxOptions) (Tx, error)
	handsOver() bool
	commitAndClaim(context.Context, Tx, *storage.Write, *Transaction) error
}

// A handover finishes a claim that another call's commit has started.
type handover func(context.Context) (Tx, storage.View, error)

// Transactions returns the TxStore whose transactions are a storage.Tx[TX].
func Transactions[TX any](s storage.TxStore[TX]) TxStore { return txStore[TX]{s} }

// Handle returns what a method receives of tx, if that is a TX.
func Handle[TX any](tx Tx) (handle TX, ok bool) {
	if t, ok := tx.(storage.Tx[TX]); ok {
		return t.Handle(), true
	}
	return handle, false
}

type txStore[TX any] struct{ storage.TxStore[TX] }

func (s txStore[TX]) claim(ctx context.Context, ws []storage.Write, o storage.TxOptions) (Tx, []storage.View, error) {
	if store, ok := s.TxStore.(storage.BatchStore[TX]); ok && len(ws) > 1 {
		return store.ClaimAll(ctx, ws, o)
	}
	tx, view, err := s.Claim(ctx, ws[0], o)
	return tx, []storage.View{view}, err
}

func (s txStore[TX]) begin(ctx context.Context, scope string, o storage.TxOptions) (Tx, error) {
	return s.Begin(ctx, scope, o)
}

func (s txStore[TX]) handsOver() bool {
	_, ok := s.TxStore.(storage.HandoverStore[TX])
	return ok
}

func (s txStore[TX]) commitAndClaim(ctx context.Context, tx Tx, w *storage.Write, next *Transaction) error {
	store, _ := s.TxStore.(storage.HandoverStore[TX])
	own, ok := tx.(storage.Tx[TX])
	if !ok {
		return tx.Commit(ctx, w)
	}
	claim, err := store.CommitAndClaim(ctx, own, w, *next.Claim, next.options())
	if claim != nil {
		next.handover = func(ctx context.Context) (Tx, storage.View, error) { return claim(ctx) }
	}
	return err
}

type batchTx interface {
	CommitAll(context.Context, []storage.Write) error
}

func (s txStore[TX]) claimsAll() bool {
	_, ok := s.TxStore.(storage.BatchStore[TX])
	return ok
}
