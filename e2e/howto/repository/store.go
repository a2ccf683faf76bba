// Package repository is a service that was not written for idemgen: its gin
// handler passes gin's context to a store that opens its own transactions.
package repository

import (
	"context"

	"github.com/idemgen/idemgen/runtime/pgxhandle"
)

// A Transfer moves money between two wallets.
type Transfer struct {
	From   int64 `json:"from"`
	To     int64 `json:"to"`
	Amount int64 `json:"amount" binding:"gt=0"`
}

// A Store keeps wallets.
type Store struct {
	queries
	pool *pgxhandle.DB // was *pgxpool.Pool
}

// NewStore returns a store on pool.
func NewStore(pool *pgxhandle.DB) *Store { return &Store{queries{pool}, pool} }

func (s *Store) inTx(ctx context.Context, fn func(queries) error) error {
	tx, err := s.pool.Begin(ctx) // a savepoint, inside a protected call
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(ctx) }()
	if err := fn(queries{tx}); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// Move returns the ID of the new transfer.
func (s *Store) Move(ctx context.Context, t Transfer) (id int64, err error) {
	err = s.inTx(ctx, func(q queries) error {
		if err := q.addToWallet(ctx, t.From, -t.Amount); err != nil {
			return err
		}
		if err := q.addToWallet(ctx, t.To, t.Amount); err != nil {
			return err
		}
		id, err = q.insertTransfer(ctx, t)
		return err
	})
	return id, err
}
