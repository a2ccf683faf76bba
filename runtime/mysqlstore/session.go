package mysqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/mysqlstore/internal/db"
)

// A session is one connection of the service's pool. It goes back with its settings
// as they were, or else it is closed.
type session struct {
	*server
	conn  *sql.Conn
	pool  *pool
	lease time.Duration // that it has started or renewed

	autocommitted bool // the store has turned autocommit on
	unsound       bool // it may have a transaction, a lock or a setting of the store's
}

func (s *Store) open(ctx context.Context, patience time.Duration) (*session, error) {
	conn, err := s.pool.take(ctx, patience)
	if err != nil {
		return nil, err
	}
	c := &session{conn: conn, pool: s.pool}
	if err := s.checkServer(ctx, c); err != nil {
		c.close(ctx)
		return nil, err
	}
	return c, nil
}

// use calls fn with a session in which each statement commits.
func (s *Store) use(ctx context.Context, patience time.Duration, fn func(*session) error) error {
	c, err := s.open(ctx, patience)
	if err != nil {
		return err
	}
	defer c.close(ctx)
	if err := fn(c); err != nil {
		return err
	}
	return c.checkCommitted()
}

func (c *session) queries() *db.Queries { return db.New(c.on(c.conn)) }

func (c *session) on(target db.DBTX) literals { return literals{target, c.server} }

func (c *session) requireAutocommit(ctx context.Context) error {
	if !c.noAutocommit {
		return nil
	}
	_, err := c.conn.ExecContext(ctx, "SET @idemgen_dsn_autocommit = @@autocommit, autocommit = 1")
	c.autocommitted, c.unsound = err == nil, err != nil
	return err
}

// tidy runs a statement that the session must not go back without, even if ctx has ended.
func (c *session) tidy(ctx context.Context, statement string, args ...any) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sqltx.Grace)
	defer cancel()
	_, err := c.on(c.conn).ExecContext(ctx, statement, args...)
	c.unsound = c.unsound || err != nil
	return err
}

func (c *session) close(ctx context.Context) {
	if c.autocommitted && !c.unsound {
		_ = c.tidy(ctx, "SET autocommit = @idemgen_dsn_autocommit")
	}
	if c.unsound {
		_ = c.conn.Raw(func(any) error { return driver.ErrBadConn }) // closes it, and the server rolls back
		return
	}
	c.pool.put(c.conn, c.lease)
}
