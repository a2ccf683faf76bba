// Package mysqlstore keeps records in MySQL 8.0 or MariaDB 10.6 and later, for
// leased and transactional methods. It works through github.com/go-sql-driver/mysql.
//
// Create the table with [Store.Migrate], idemctl migrate, or the migration that
// idemgen -sqlc writes. It is in the database that the DSN names.
package mysqlstore

import (
	"context"
	"database/sql"
	"strings"
	"sync/atomic"

	"github.com/idemgen/idemgen/queries"
	"github.com/idemgen/idemgen/runtime/internal/group"
	"github.com/idemgen/idemgen/runtime/internal/recent"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A Store is a storage.TxStore whose transactions are [*sql.Tx].
type Store struct {
	pool     *pool
	server   atomic.Pointer[server] // nil until it has been found fit
	recent   *recent.Set
	prepared atomic.Pointer[prepared]

	reads group.Queue[*read]
	// Updates have their own queue, because they may take the spare connection and claims may not.
	inserts, updates group.Queue[*write]
}

// New returns a store on db, which stays the caller's to close. If db is limited
// to three or more connections, the store keeps one of them while leases are running.
func New(db *sql.DB) *Store {
	if db == nil {
		return nil // which the generated constructor reports
	}
	s := &Store{pool: newPool(db), recent: recent.New()}
	s.reads.Send, s.inserts.Send, s.updates.Send = s.readAll, s.send, s.send
	return s
}

// Capacity implements [storage.LimitedStore].
func (s *Store) Capacity(context.Context, string) storage.Capacity { return s.pool.capacity() }

// Migrate checks the server, and creates or updates the store's tables. Any number
// of processes may call it at once, and again after it has failed.
func (s *Store) Migrate(ctx context.Context) error {
	conn, err := s.pool.db.Conn(ctx)
	if err != nil {
		return explain(err)
	}
	c := &session{conn: conn, pool: s.pool}
	defer c.close(ctx)
	return explain(c.migrate(ctx))
}

// migrate takes no lock. The server commits each statement by itself, so each is
// written to do nothing the second time.
func (c *session) migrate(ctx context.Context) (err error) {
	if c.server, err = readServer(ctx, c.conn); err != nil {
		return err
	}
	if err := c.requireAutocommit(ctx); err != nil {
		return err
	}
	version, err := c.queries().SchemaVersion(ctx)
	if err != nil && number(err) != noSuchTable {
		return err
	}
	err = queries.MySQL.Apply(int(version), func(migration string) error {
		for statement := range strings.SplitSeq(strings.TrimSpace(migration), ";\n") {
			if _, err := c.conn.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.checkSchema(ctx)
}
