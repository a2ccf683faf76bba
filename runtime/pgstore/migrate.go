package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/queries"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Migrate creates the table, or brings it up to date. Any number of instances
// may call it at once. If there is nothing to do, it takes no lock on the table.
// It refuses a server or a pooler that the store cannot work on.
func (r *records) Migrate(ctx context.Context) error {
	if err := r.withSession(ctx, func(s *session) error { return checkServer(ctx, s) }); err != nil {
		return err
	}
	return r.transact(ctx, func(tx db.DBTX) error {
		exec := func(sql string) error {
			_, err := tx.Exec(ctx, sql)
			return err
		}
		q := db.New(tx)
		if err := q.WaitForLock(ctx, lockID(storage.ID{})); err != nil {
			return err
		}
		if err := r.createSchema(ctx, q, exec); err != nil {
			return err
		}
		var version int32
		exists, err := q.HasMigrations(ctx)
		if exists {
			version, err = q.SchemaVersion(ctx)
		}
		if err != nil {
			return err
		}
		return queries.Postgres.Apply(int(version), exec)
	})
}

// createSchema looks first, because even IF NOT EXISTS needs the right to create one.
func (r *records) createSchema(ctx context.Context, q *db.Queries, exec func(string) error) error {
	if r.names.schema == "" {
		return nil
	}
	if exists, err := q.HasSchema(ctx, r.names.schema); exists || err != nil {
		return err
	}
	return exec(r.names.createSchema())
}

func (n *names) createSchema() string {
	return "CREATE SCHEMA IF NOT EXISTS " + pgx.Identifier{n.schema}.Sanitize() + ";\n"
}

// MigrationSQL returns all that Migrate would run on an empty database.
func MigrationSQL(opts ...Option) string {
	n := &newRecords(opts).names
	var sql string
	if n.schema != "" {
		sql = n.createSchema()
	}
	for _, m := range queries.Postgres.Migrations() {
		sql += n.qualify(m.SQL)
	}
	return sql
}

// checkVersion refuses a schema that this release was not written for. A version
// that cannot be read is let through: a copy of the schema without its rows has
// none, and the next statement names a missing table.
func checkVersion(ctx context.Context, s *session) error {
	var version int32
	err := s.alone(ctx, func(q *db.Queries) { version, _ = q.SchemaVersion(ctx) })
	switch {
	case isDenied(err):
		return nil
	case err != nil || version == 0:
		return err
	}
	return queries.Postgres.Check(int(version))
}
