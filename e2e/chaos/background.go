package chaos

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
)

// Background is the leased service that finishes its work with no client.
type Background struct{ leased Leased }

// Resume is [Leased.Rerun] without waiting for a retry.
//
//idempotent:scope=tenant route="POST /resume" timeout=1s unknown=resume
func (s Background) Resume(ctx context.Context, p Payment) (Receipt, error) {
	return s.leased.Rerun(ctx, p)
}

// Async answers 202 first.
//
//idempotent:scope=tenant route="POST /async" timeout=1s unknown=resume async=true
func (s Background) Async(ctx context.Context, p Payment) (Receipt, error) {
	return s.leased.Rerun(ctx, p)
}

// Hold gives the provider no key, so an attempt that may have run is its last.
//
//idempotent:scope=tenant route="POST /async-hold" timeout=1s async=true wait=20ms
func (s Background) Hold(ctx context.Context, p Payment) (Receipt, error) {
	return s.leased.Steps(ctx, p)
}

// BackgroundPgx is the transactional part of [Background] on pgx.
type BackgroundPgx struct{}

// Pay answers 202 first.
//
//idempotent:scope=tenant route="POST /async-pay" timeout=1s async=true
func (BackgroundPgx) Pay(ctx context.Context, tx pgx.Tx, p Payment) (Receipt, error) {
	return transfer(ctx, onPgx(tx), p)
}

// BackgroundSQL is [BackgroundPgx] for database/sql.
type BackgroundSQL struct{}

// Pay answers 202 first.
//
//idempotent:scope=tenant timeout=1s async=true
func (BackgroundSQL) Pay(ctx context.Context, tx *sql.Tx, p Payment) (Receipt, error) {
	return transfer(ctx, onSQL(tx), p)
}
