package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/queries"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// Migrate creates the table, or brings it up to date. Any number of instances
// may call it at once. If there is nothing to do, it takes no lock on the table.
func (s *Store) Migrate(ctx context.Context) error {
	return explain(pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		version, err := lockSchema(ctx, db.New(tx))
		if err != nil {
			return err
		}
		return queries.Postgres.Apply(version, func(sql string) error {
			_, err := tx.Exec(ctx, sql)
			return err
		})
	}))
}

// lockSchema keeps other migrators out, and returns the schema's version.
func lockSchema(ctx context.Context, q *db.Queries) (int, error) {
	if err := q.WaitForLock(ctx, lockID(idempotent.ID{})); err != nil {
		return 0, err
	}
	if exists, err := q.HasMigrations(ctx); err != nil || !exists {
		return 0, err
	}
	version, err := q.SchemaVersion(ctx)
	return int(version), err
}
