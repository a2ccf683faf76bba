package mysqlstore

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
)

// A transaction is one that the server ends if this process stops. The session is
// unsound from begin until leave, since only a restored one may go back to the pool.
type transaction struct {
	*session
	inner  *sql.Tx
	locks  []any // the names of those that it may hold
	over   bool  // the server has confirmed its end
	closed bool
}

// begin sets the limits inside the transaction, which they would otherwise make read-only.
func (t *transaction) begin(ctx, life context.Context, isolation sql.IsolationLevel, limit time.Duration) (err error) {
	t.unsound, t.over = true, false
	if t.inner, err = t.conn.BeginTx(life, &sql.TxOptions{Isolation: isolation}); err == nil {
		_, err = t.inner.ExecContext(ctx, t.limits.setFor(limit, isolation))
	}
	return err
}

// end calls inner's Commit or Rollback.
func (t *transaction) end(ctx context.Context, how func() error) error {
	err := sqltx.Within(ctx, how)
	t.over = err == nil
	return err
}

// leave frees the locks, and restores the session. That would commit an open
// transaction, so it does nothing unless the transaction is over.
func (t *transaction) leave(ctx context.Context) error {
	if !t.over {
		return nil
	}
	locks := t.locks
	t.over, t.unsound, t.locks = false, false, nil
	return t.tidy(ctx, t.limits.restore+strings.Repeat(",@idemgen_lock=RELEASE_LOCK(?)", len(locks)), locks...)
}

// release gives the connection up. If the transaction is not over, it first calls abort,
// and goes on in the background if the server does not answer.
func (t *transaction) release(ctx context.Context, abort func()) {
	if t.closed {
		return
	}
	t.closed = true
	if _ = t.leave(ctx); !t.unsound {
		abort()
		t.close(ctx)
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sqltx.Grace)
	defer cancel()
	_ = sqltx.Within(ctx, func() error {
		abort()
		_ = t.tidy(ctx, "DO RELEASE_ALL_LOCKS()") // sooner than the server would notice the closing
		t.close(ctx)
		return nil
	})
}

// upkeepLimit is how long the transaction of a sweep, or another of the store's own, may stand idle.
const upkeepLimit = 10 * time.Second

// transact commits what fn does. Being read committed, it locks no gaps between keys.
func (s *Store) transact(ctx context.Context, fn func(literals) error) error {
	c, err := s.open(ctx, 0)
	if err != nil {
		return err
	}
	t := &transaction{session: c}
	defer t.release(ctx, func() {
		if t.inner != nil {
			_ = t.inner.Rollback() // fails if the transaction is already over
		}
	})
	if err := t.begin(ctx, ctx, sql.LevelReadCommitted, upkeepLimit); err != nil {
		return err
	}
	if err := fn(t.on(t.inner)); err != nil {
		return err
	}
	return t.end(ctx, t.inner.Commit)
}
