package repository

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// DBTX is what sqlc's code runs on.
type DBTX interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	QueryRow(context.Context, string, ...any) pgx.Row
}

// queries stands for the type that sqlc writes.
type queries struct{ db DBTX }

func (q queries) WalletOwner(ctx context.Context, wallet int64) (owner string, err error) {
	err = q.db.QueryRow(ctx, "SELECT owner FROM wallets WHERE id = $1", wallet).Scan(&owner)
	return owner, err
}

func (q queries) addToWallet(ctx context.Context, wallet, amount int64) error {
	_, err := q.db.Exec(ctx, "UPDATE wallets SET balance = balance + $2 WHERE id = $1", wallet, amount)
	return err
}

func (q queries) insertTransfer(ctx context.Context, t Transfer) (id int64, err error) {
	err = q.db.QueryRow(ctx, "INSERT INTO transfers (source, target, amount) VALUES ($1, $2, $3) RETURNING id", t.From, t.To, t.Amount).Scan(&id)
	return id, err
}
