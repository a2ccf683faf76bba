package mysqlstore

import (
	"context"
	"crypto/rand"
	"database/sql"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/guard"
	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/mysqlstore/internal/db"
)

// Setting a session up and restoring it take round trips, so the store keeps one while
// calls keep coming. These limits give the pool's other users their turn.
const (
	maxIdle     = 5 * time.Millisecond
	maxKept     = 250 * time.Millisecond
	maxKeptFull = 25 * time.Millisecond // if the pool has no other connection to give
)

// A session is one connection of the service's pool, set up for the store. It goes back
// with its settings as they were, or else it is closed.
type session struct {
	*server
	store   *Store
	conn    *sql.Conn
	mode    mode
	restore string
	taken   time.Time
	idle    *time.Timer
	lease   time.Duration // that it has started or renewed

	// If its mode has transactions, they all pass through one *sql.Tx, and end by SQL.
	tx    *sql.Tx
	name  string                  // of a lock that it holds, by which it can be found and ended
	bound map[*sql.Stmt]*sql.Stmt // the prepared statements, for tx

	changed bool // a method may have changed its settings
	unsound bool // it may have a transaction or a key's lock
}

// kept has the sessions that are waiting for another use, the latest last.
type kept struct {
	sync.Mutex
	sessions []*session
}

func (k *kept) take(match func(*session) bool) *session {
	k.Lock()
	defer k.Unlock()
	for i, c := range slices.Backward(k.sessions) {
		if match(c) {
			k.sessions = slices.Delete(k.sessions, i, i+1)
			return c
		}
	}
	return nil
}

func (s *Store) poolIsFull() bool {
	stats := s.pool.Pool.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}

// open returns a session in mode m, on a server that has been found fit.
func (s *Store) open(ctx context.Context, m mode, patience time.Duration) (*session, error) {
	if c := s.kept.take(func(c *session) bool { return c.mode == m && time.Since(c.server.read) <= serverAge }); c != nil {
		return c, nil
	}
	if s.poolIsFull() {
		if other := s.kept.take(func(*session) bool { return true }); other != nil {
			go other.release()
		}
	}
	conn, err := s.pool.Take(ctx, patience)
	if err != nil {
		return nil, err
	}
	c := &session{store: s, conn: conn, mode: m, taken: time.Now()}
	if err := s.checkServer(ctx, c); err != nil {
		c.release()
		return nil, err
	}
	return c, nil
}

// setUp rolls back a transaction that the service has left open. What the store read
// in it could be old, and what it wrote would not be committed.
func (c *session) setUp(ctx context.Context) error {
	enter, leave := c.statements(c.mode)
	if c.mode.transacts() {
		c.name, c.bound = "'idemgen.session."+rand.Text()+"'", map[*sql.Stmt]*sql.Stmt{}
		enter, leave = enter+",@idemgen_lock=GET_LOCK("+c.name+",0)", leave+",@idemgen_lock=RELEASE_LOCK("+c.name+")"
	}
	_, err := c.conn.ExecContext(ctx, enter)
	if number(err) == inTransaction {
		if _, err = c.conn.ExecContext(ctx, "ROLLBACK"); err == nil {
			_, err = c.conn.ExecContext(ctx, enter)
		}
	}
	if c.restore = leave; err == nil && c.mode.transacts() {
		c.tx, err = sqltx.Begin(ctx, c.conn.BeginTx)
	}
	c.unsound = err != nil
	return err
}

// use calls fn with a session in which each statement commits.
func (s *Store) use(ctx context.Context, patience time.Duration, fn func(*session) error) error {
	c, err := s.open(ctx, mode{}, patience)
	if err != nil {
		return err
	}
	defer c.close()
	err = fn(c)
	c.changed = err != nil // it may be broken, which restoring it shows
	return err
}

// upkeep is the mode of a sweep, or another transaction of the store's own. Being read
// committed, that locks no gaps between keys.
var upkeep = transactionMode(sql.LevelReadCommitted, 10*time.Second)

// transact commits what fn does.
func (s *Store) transact(ctx context.Context, fn func(literals) error) error {
	if _, err := s.checked(ctx); err != nil {
		return err
	}
	c, err := s.open(ctx, upkeep, 0)
	if err != nil {
		return err
	}
	defer c.close()
	c.unsound = true
	if err := fn(c.literals()); err != nil {
		return err
	}
	return c.end(ctx, "COMMIT")
}

// end sends a COMMIT or a ROLLBACK.
func (c *session) end(ctx context.Context, command string) error {
	_, err := c.tx.ExecContext(ctx, command)
	c.unsound = err != nil
	return err
}

func (c *session) target() db.DBTX {
	if c.tx != nil {
		return c.tx
	}
	return c.conn
}

func (c *session) literals() literals   { return literals{c.target(), c.server} }
func (c *session) queries() *db.Queries { return db.New(c.literals()) }

// close keeps the session for the next caller, or gives it back.
func (c *session) close() {
	s, age := c.store, time.Since(c.taken)
	if c.unsound || c.changed || age > maxKept || age > maxKeptFull && s.poolIsFull() || s.pool.IsSmall() {
		go c.release()
		return
	}
	s.kept.Lock()
	defer s.kept.Unlock()
	if s.kept.sessions = append(s.kept.sessions, c); c.idle != nil {
		c.idle.Reset(maxIdle)
		return
	}
	c.idle = time.AfterFunc(maxIdle, func() {
		if s.kept.take(func(idle *session) bool { return idle == c }) != nil {
			c.release()
		}
	})
}

// release restores the session, and gives it to the pool. Restoring would commit an open
// transaction, so an unsound session is closed.
func (c *session) release() {
	ctx, cancel := context.WithTimeout(context.Background(), guard.Grace)
	defer cancel()
	var err error
	if c.unsound {
		_, _ = c.target().ExecContext(ctx, "ROLLBACK") // on a silent network, this makes the driver close it
	} else if c.restore != "" {
		_, err = c.target().ExecContext(ctx, c.restore)
	}
	if c.tx != nil && c.tx.Rollback() != nil || c.unsound || err != nil {
		sqltx.Discard(c.conn)
		return
	}
	c.store.pool.Put(c.conn, c.lease)
}

// kill ends the session from another. The server would otherwise finish a write whose
// client has left, and keep its locks until then.
func (c *session) kill() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	// If this fails, the session ends with its statement.
	_ = c.store.use(ctx, sqltx.RenewPatience, func(other *session) error {
		var id sql.NullInt64
		err := other.conn.QueryRowContext(ctx, "SELECT IS_USED_LOCK("+c.name+")").Scan(&id)
		if id.Valid {
			_, err = other.conn.ExecContext(ctx, "KILL "+strconv.FormatInt(id.Int64, 10))
		}
		return err
	})
}
