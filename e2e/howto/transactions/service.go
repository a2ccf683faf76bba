// Package transactions shapes a method's transaction: row-level security, writes
// that outlive a refusal, and work after the commit.
package transactions

import (
	"context"
	"net/http"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

//go:generate go tool idemgen

// txKey is where the service's repositories look for a transaction.
type txKey struct{}

func enterTenant(ctx context.Context, tx pgx.Tx) (context.Context, error) {
	tenant, err := auth.TenantID(ctx)
	if err != nil {
		return ctx, err
	}
	_, err = tx.Exec(ctx, "SELECT set_config('app.tenant', $1, true)", tenant)
	return context.WithValue(ctx, txKey{}, tx), err
}

// A repository knows nothing of idemgen, or of tenants.
type repository struct{}

func (repository) exec(ctx context.Context, sql string, args ...any) (changed bool, err error) {
	tx, _ := ctx.Value(txKey{}).(pgx.Tx)
	tag, err := tx.Exec(ctx, sql, args...)
	return tag.RowsAffected() > 0, err
}

func (r repository) debit(ctx context.Context, amount int64) (bool, error) {
	return r.exec(ctx, "UPDATE accounts SET balance = balance - $1 WHERE balance >= $1", amount)
}

func (r repository) audit(ctx context.Context, amount int64, paid bool) error {
	_, err := r.exec(ctx, "INSERT INTO attempts (amount, paid) VALUES ($1, $2)", amount, paid)
	return err
}

var errDeclined = &idempotent.Problem{Status: http.StatusPaymentRequired, Code: "declined"}

// A Service pays out of the caller's account.
type Service struct {
	repo           repository
	refreshBalance func(context.Context)
}

// Withdraw takes amount from the account.
//
//idempotent:scope=tenant tx=pgx
func (s *Service) Withdraw(ctx context.Context, amount int64) error {
	paid, err := s.repo.debit(ctx, amount)
	if err != nil {
		return err
	}
	if err := s.repo.audit(ctx, amount, paid); err != nil {
		return err
	}
	if !paid {
		return idempotent.KeepWrites(errDeclined)
	}
	idempotent.AfterCommit(ctx, s.refreshBalance)
	return nil
}
