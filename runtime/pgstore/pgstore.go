package pgstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A Store is a storage.TxStore whose transactions are pgx.Tx.
type Store struct{ transactions[pgx.Tx] }

// An Option configures a store.
type Option func(*records)

// WithSchema names the schema of the store's tables, exactly as PostgreSQL
// stores it. Migrate creates the schema if need be.
func WithSchema(name string) Option { return func(r *records) { r.names.schema = name } }

// New returns a store on pool, which stays the caller's to close. When the pool
// is exhausted, the store opens up to two more connections like it for running
// leases, and closes them once they are idle.
func New(pool *pgxpool.Pool, opts ...Option) *Store {
	if pool == nil {
		return nil // which the generated constructor reports
	}
	return &Store{transactions[pgx.Tx]{onOne(newPgxPool(pool), opts), startPgx}}
}

// ByScope returns a store for a service whose tenants live in separate databases.
// pick returns the pool for a scope, in the form of idempotent.EncodeScope, and
// must always choose the same database for it. Migrate each pool through [New].
// The sweeper and work in the background cover the pools that have been picked; see [WithPools].
//
// Warning: If pick chooses another database for a scope, its keys look new, and retries
// run again. When you move a tenant, move its records together with its data.
//
// The scope may start with a keyspace, and may have several values. This gets the first:
//
//	values := scope[strings.Index(scope, "/")+1:] // after any keyspace
//	tenant, _, _ := strings.Cut(values, ",")
//
// Each database has its own workers and backlog, so a slow one delays only its own
// tenants. Without [WithPools], run idemctl sweep and idemctl list on the databases of
// tenants that have little traffic. The functions Stats, Transactions and Sweep of package
// admin cover only the pools that have been picked. For List, Causes and Erase, pass
// New(pool) for each pool.
func ByScope(pick func(ctx context.Context, scope string) (*pgxpool.Pool, error), opts ...Option) *Store {
	if pick == nil {
		return nil
	}
	s := &Store{transactions[pgx.Tx]{newRecords(opts), startPgx}}
	s.pick = func(ctx context.Context, scope string) (*database, error) {
		pool, err := pick(ctx, scope)
		if err != nil || pool == nil {
			return nil, errors.Join(errors.New("no pool was chosen for the scope"), err)
		}
		return s.databaseOn(pool), nil
	}
	return s
}
