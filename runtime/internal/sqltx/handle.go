// Package sqltx is what the stores on database/sql share. Its heart is a *sql.DB in front
// of the service's pool: a statement whose context has a call goes to that call's
// transaction, and any other goes to the pool.
package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"math"
	"sync"
)

// A Handle is a *sql.DB whose connections hold nothing while they are idle.
type Handle struct {
	DB   *sql.DB // nil for a store that was given only the pool
	Pool *sql.DB // behind DB
}

// Open returns the handle that db is, or else a new one, whose Close also closes db.
func Open(db *sql.DB) Handle {
	h := handleOf(db)
	if h.DB == nil {
		h.DB = openDB(&connector{pool: db, closesPool: true})
		h.DB.SetMaxIdleConns(math.MaxInt)
	}
	return h
}

func openDB(c *connector) *sql.DB {
	c.db = sql.OpenDB(c)
	return c.db
}

func handleOf(db *sql.DB) Handle {
	if c, ok := db.Driver().(*connector); ok {
		return Handle{db, c.pool}
	}
	return Handle{Pool: db}
}

// moveLimit passes on a limit that the service has set on the handle. A call uses several
// of the handle's connections at once, so calls could use them all and wait for each other.
func (c *connector) moveLimit() {
	if limit := c.db.Stats().MaxOpenConnections; limit > 0 {
		c.pool.SetMaxOpenConns(limit)
		c.db.SetMaxOpenConns(0)
	}
}

// A connector is also its own driver, by which a handle is known.
type connector struct {
	db, pool   *sql.DB
	closesPool bool

	mu     sync.Mutex
	shared map[string]*sharedStmt // by text
}

func (c *connector) Connect(context.Context) (driver.Conn, error) {
	c.moveLimit()
	return &conn{connector: c}, nil
}

func (c *connector) Driver() driver.Driver { return c }

func (*connector) Open(string) (driver.Conn, error) {
	return nil, errors.New("idempotent: a handle has no driver of its own; use that of its pool")
}

func (c *connector) Close() error {
	if !c.closesPool {
		return nil
	}
	return c.pool.Close()
}
