package sqlitestore

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// A transaction that ends while others are queued for the writer leaves its commit to
// them. Each of those runs in a savepoint, and none is answered before the commit.

const (
	// shareFor is how long an open commit takes on more transactions.
	shareFor = 10 * time.Millisecond
	// maxDelay is how long one method may keep finished ones waiting. It is then rolled
	// back, and its operation commits alone from then on.
	maxDelay = 100 * time.Millisecond
	// pauseFor lets the transactions of a commit that failed try again alone.
	pauseFor = time.Second
)

// savepoint must not be a name that a method would choose for its own.
const savepoint = "idemgen_shared_commit"

var errInDoubt = errors.New("a shared commit may or may not have been made")

// A commit is one that finished transactions are waiting for.
type commit struct {
	began time.Time
	held  sync.Map // their keys
	done  chan struct{}
	err   error
}

// await returns the outcome of the commit that t depends on, if it was left to others.
func (t *tx) await(ctx context.Context) error {
	c := t.commit.Load()
	if c == nil {
		return nil
	}
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// mayWait reports whether the open commit, which may be nil, can be left to the next transaction.
func (s *Store) mayWait(c *commit) bool {
	return s.waiting.Load() > 0 && time.Since(s.failed) > pauseFor && (c == nil || time.Since(c.began) < shareFor)
}

// end tells those who wait for the open commit, if there is one, and returns their error.
func (s *Store) end(err error) error {
	c := s.open.Swap(nil)
	if c == nil {
		return err
	}
	if err != nil {
		lost := storage.ErrTxLost
		if s.current.Load().committed.Load() {
			lost = errInDoubt
		}
		c.err, s.failed = fmt.Errorf("%w: %s", lost, err.Error()), time.Now()
	}
	close(c.done)
	return c.err
}

// flush makes a commit that was left to a transaction which then did not begin.
func (s *Store) flush() {
	conn, err := s.writer.Conn(context.Background())
	if s.flushing.Store(false); err != nil {
		return // the store is closed
	}
	defer conn.Close()
	_ = conn.Raw(func(raw any) error {
		c, _ := raw.(watchedConn)
		c.commitOpen()
		return nil
	})
}

func (c watchedConn) exec(sql string) error {
	_, err := c.sqliteConn.ExecContext(context.Background(), sql, nil)
	return err
}

func (c watchedConn) commit() error {
	err := c.exec("COMMIT")
	if err != nil {
		_ = c.exec("ROLLBACK") // unless SQLite has
	}
	return c.store.end(err)
}

func (c watchedConn) commitOpen() {
	if c.store.open.Load() != nil {
		c.store.current.Store(new(tx)) // it is no method's doing
		_ = c.commit()                 // those who wait get the error
	}
}

func (c watchedConn) Close() error {
	_ = c.store.end(driver.ErrBadConn)
	return c.sqliteConn.Close()
}

type txKey struct{}

func (c watchedConn) BeginTx(ctx context.Context, o driver.TxOptions) (_ driver.Tx, err error) {
	t, _ := ctx.Value(txKey{}).(*tx)
	if !t.shares {
		c.commitOpen()
	}
	t.rolledBack.Store(false)
	t.commit.Store(c.store.open.Load())
	if c.store.current.Store(t); t.commit.Load() == nil {
		_, err = c.sqliteConn.BeginTx(ctx, o)
	} else {
		err = c.exec("SAVEPOINT " + savepoint)
	}
	return driverTx{c, t}, err
}

type driverTx struct {
	watchedConn
	t *tx
}

// stillOpen returns the open commit, unless the method's own SQL has made it.
func (d driverTx) stillOpen() *commit {
	if d.t.committed.Load() && !d.t.rolledBack.Load() {
		_ = d.store.end(nil)
	}
	return d.store.open.Load()
}

func (d driverTx) Commit() error {
	s, t := d.store, d.t
	open := d.stillOpen()
	if !t.shares || !t.finished.Load() || t.rolledBack.Load() || !s.mayWait(open) {
		return d.commit()
	}
	if open == nil {
		open = &commit{began: time.Now(), done: make(chan struct{})}
		s.open.Store(open)
	} else if d.exec("RELEASE "+savepoint) != nil {
		return d.commit()
	}
	for id := range t.held.Range {
		open.held.Store(id, true)
	}
	t.commit.Store(open)
	return nil
}

func (d driverTx) Rollback() error {
	s, t := d.store, d.t
	open := d.stillOpen()
	if open == nil {
		return d.exec("ROLLBACK")
	}
	// This fails if SQLite has rolled everything back, as it does when a write is cancelled.
	if err := d.exec("ROLLBACK TO " + savepoint + "; RELEASE " + savepoint); err != nil {
		_ = d.exec("ROLLBACK")
		_ = s.end(errors.New("another call ended the transaction"))
		t.commit.Store(nil)
	} else if t.rolledBack.Store(true); !s.mayWait(open) {
		d.commitOpen()
	}
	return nil
}
