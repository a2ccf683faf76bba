// Package guard stands between a method and its transaction, on every SQL store. Each
// statement of the method passes it. So it can refuse one that would end the transaction,
// sees each error, and knows at the end whether the transaction may commit.
package guard

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/internal/sqltext"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Grace puts the limits on a transaction after the method's own timeout, so that
// they only end that of a method or a process that has stopped.
const Grace = time.Second

// Errors of a transaction that committed nothing.
var (
	ErrChanged = errors.New("the record changed during the transaction")
	ErrOverdue = errors.New("the transaction outlived its timeout, and was rolled back")
)

// A Dialect is a store's side of one transaction. Only Interrupt is called while a
// statement is running.
type Dialect interface {
	// Before is told of each statement that is about to be sent, and may refuse it.
	Before(ctx context.Context, kind sqltext.Kind) error
	// Commit stores ws, commits, and gives the connection back.
	Commit(ctx context.Context, ws []storage.Write) error
	// Rollback undoes the transaction, and gives the connection back. It returns
	// [storage.ErrTxEnded] if something of the method's may stand.
	Rollback(ctx context.Context) error
	// Interrupt makes an overdue method's statement end soon. It reports whether it has
	// also given the connection up, so that Rollback can wait until the method returns.
	Interrupt() (released bool)
}

// A Driver is the side of a transaction that knows the method's driver.
type Driver interface {
	// Send runs a statement of the guard's own.
	Send(ctx context.Context, statement string) error
	// Free makes the connection ready for another statement, or for the end of the transaction.
	Free(ctx context.Context, ending bool)
	// Closed is the driver's error for a transaction that is over.
	Closed() error
}

// A Config describes a transaction that has begun.
type Config struct {
	Dialect Dialect
	Explain func(error) error // names the store in an error, and passes nil on
	Pool    any               // as [storage.PooledTx] returns it
	Syntax  sqltext.Syntax
	Options storage.TxOptions
	Held    []storage.Write // its claims
	// Level is its isolation level, and PoolLevel that of a transaction which asks for none.
	Level, PoolLevel sql.IsolationLevel
}

// A Tx is all of a [storage.BatchTx] but its Handle.
type Tx struct {
	config Config
	driver Driver
	limit  *time.Timer
	uses   atomic.Int64
	closed atomic.Bool // the method has returned, or is overdue

	interruption sync.Once
	released     bool // by the interruption

	turn        chan struct{}       // full during each use of the connection; it guards the next fields
	pending     []sqltext.Statement // those that are being sent,
	pendingIn   *Nested             // and in what
	savepoints  []savepoint
	nested      []*Nested // those that are open, outermost first
	begun       int       // how many there have been
	unmended    error     // a passing fault that ended one of them, until a later write succeeds
	hasSnapshot bool
	rolledBack  bool
	rollbackErr error

	mu      sync.Mutex
	verdict verdict
}

// Start hands the transaction over to a method.
func (t *Tx) Start(c Config, d Driver) {
	t.config, t.driver, t.turn = c, d, make(chan struct{}, 1)
	t.limit = time.AfterFunc(c.Options.Timeout+Grace, t.abandon)
}

// Pool implements [storage.PooledTx].
func (t *Tx) Pool() any { return t.config.Pool }

// Statements implements [storage.CountingTx].
func (t *Tx) Statements() int { return int(t.uses.Load()) }

// Count notes a use of the connection that the guard does not see.
func (t *Tx) Count() { t.uses.Add(1) }

// Closed reports whether the method has returned, or is overdue.
func (t *Tx) Closed() bool { return t.closed.Load() }

// Dialect returns the store's side.
func (t *Tx) Dialect() Dialect { return t.config.Dialect }

func (t *Tx) take(ctx context.Context) error {
	select {
	case t.turn <- struct{}{}:
		return nil
	default:
	}
	select {
	case t.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// IfIdle calls fn unless a statement is running or the method has returned.
func (t *Tx) IfIdle(fn func()) {
	select {
	case t.turn <- struct{}{}:
		if !t.closed.Load() {
			fn()
		}
		<-t.turn
	default:
	}
}

// Commit implements [storage.Tx].
func (t *Tx) Commit(ctx context.Context, w *storage.Write) error {
	return t.CommitAll(ctx, Writes(w))
}

// CommitAll implements [storage.BatchTx].
func (t *Tx) CommitAll(ctx context.Context, ws []storage.Write) error {
	return t.end(ctx, func() error {
		if len(t.nested) > 0 { // on a pool, it would never have committed
			_ = t.nested[0].rollback(ctx) // a failure is in the verdict
		}
		t.driver.Free(ctx, true)
		if veto := cmp.Or(CheckWrites(t.config.Held, ws), t.verdictNow().onCommit(ws), t.unmended); veto != nil {
			return t.rollback(ctx, veto)
		}
		return t.config.Dialect.Commit(ctx, ws)
	})
}

// Rollback implements [storage.Tx].
func (t *Tx) Rollback(ctx context.Context) error {
	return t.end(ctx, func() error {
		t.driver.Free(ctx, true)
		return t.rollback(ctx, t.verdictNow().onRollback())
	})
}

// end takes the connection back from the method, and calls finish unless that is too late.
func (t *Tx) end(ctx context.Context, finish func() error) error {
	inTime := t.limit.Stop()
	t.closed.Store(true)
	if t.take(ctx) != nil { // a goroutine of the method is still in a statement
		go t.abandon()
		return t.config.Explain(ErrOverdue)
	}
	defer func() { <-t.turn }()
	if inTime {
		return t.config.Explain(finish())
	}
	if !t.interrupt() {
		t.driver.Free(ctx, true)
	}
	return t.config.Explain(t.rollback(ctx, ErrOverdue))
}

// rollback returns cause, unless the dialect knows of something worse.
func (t *Tx) rollback(ctx context.Context, cause error) error {
	if !t.rolledBack {
		t.rolledBack, t.rollbackErr = true, t.config.Dialect.Rollback(ctx)
	}
	switch {
	case cause == nil || errors.Is(t.rollbackErr, storage.ErrTxEnded):
		return t.rollbackErr
	case t.rollbackErr == nil:
		return cause
	}
	return fmt.Errorf("%w; and in the rollback: %w", cause, t.rollbackErr)
}

func (t *Tx) interrupt() (released bool) {
	t.interruption.Do(func() { t.released = t.config.Dialect.Interrupt() })
	return t.released
}

// abandon frees the key and the connection of a method that has not returned in time.
func (t *Tx) abandon() {
	if t.closed.Store(true); t.interrupt() {
		return
	}
	t.turn <- struct{}{}
	defer func() { <-t.turn }()
	ctx, cancel := context.WithTimeout(context.Background(), Grace)
	defer cancel()
	t.driver.Free(ctx, true)
	_ = t.rollback(ctx, nil) // Commit or Rollback reports it
}
