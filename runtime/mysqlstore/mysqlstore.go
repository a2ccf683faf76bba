package mysqlstore

import (
	"context"
	"database/sql"
	"strings"
	"sync/atomic"

	"github.com/idemgen/idemgen/queries"
	"github.com/idemgen/idemgen/runtime/internal/group"
	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A Store is a storage.TxStore whose transactions are [*sql.Tx].
type Store struct {
	pool     *sqltx.Pool
	kept     kept
	server   atomic.Pointer[server] // nil until it has been found fit
	front    *group.Front
	prepared atomic.Pointer[prepared]
}

// New returns a store on db, which stays the caller's to close. db is a pool, or the
// handle that sqlhandle.New made of one. Unless it is limited to one or two connections,
// the store keeps one of them while leases are running.
func New(db *sql.DB) *Store {
	if db == nil {
		return nil // which the generated constructor reports
	}
	s := &Store{pool: sqltx.NewPool(db)}
	s.front = group.NewFront(records{s}, true)
	return s
}

// Capacity implements [storage.LimitedStore].
func (s *Store) Capacity(context.Context, string) storage.Capacity { return s.pool.Capacity(true) }

// Migrate checks the server, and creates or updates the store's tables. Any number
// of processes may call it at once, and again after it has failed.
func (s *Store) Migrate(ctx context.Context) error {
	conn, err := s.pool.Take(ctx, 0)
	if err != nil {
		return explain(err)
	}
	c := &session{store: s, conn: conn}
	defer c.release()
	return explain(c.migrate(ctx))
}

// migrate takes no lock. The server commits each statement by itself, so each is
// written to do nothing the second time.
func (c *session) migrate(ctx context.Context) (err error) {
	if c.server, err = readServer(ctx, c.conn); err != nil {
		return err
	}
	if err := c.setUp(ctx); err != nil {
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
