package sqlitestore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/sqlitestore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Begin implements [storage.TxStore]. SQLite's transactions are serializable
// whatever o asks for.
func (s *Store) Begin(ctx context.Context, _ string, o storage.TxOptions) (storage.Tx[*sql.Tx], error) {
	return sqltx.Begin(ctx, &tx{store: s}, o.Timeout)
}

// Claim implements [storage.TxStore].
func (s *Store) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[*sql.Tx], storage.View, error) {
	tx, views, err := s.ClaimAll(ctx, []storage.Write{claim}, o)
	return tx, views[0], err
}

// ClaimAll implements [storage.BatchStore]. It waits for the writer only if a key is free.
func (s *Store) ClaimAll(ctx context.Context, claims []storage.Write, o storage.TxOptions) (storage.BatchTx[*sql.Tx], []storage.View, error) {
	t := &tx{store: s}
	if len(claims) == 1 {
		_, slow := s.slow.Load(claims[0].Record.Operation)
		t.operation, t.shares = claims[0].Record.Operation, !slow && o.Repeatable
	}
	return sqltx.ClaimAll(ctx, t, claims, o.Timeout, true)
}

// write commits what fn does on the writer. It calls fn again if a shared commit is lost.
func (s *Store) write(ctx context.Context, fn func(*tx) error) error {
	err := (&tx{store: s, shares: true}).run(ctx, fn)
	if errors.Is(err, storage.ErrTxLost) {
		return (&tx{store: s}).run(ctx, fn)
	}
	return err
}

func (t *tx) run(ctx context.Context, fn func(*tx) error) error {
	if _, err := t.Begin(ctx, ctx); err != nil {
		return err
	}
	defer func() { _ = t.inner.Rollback() }() // fails only if the transaction is already over
	if err := fn(t); err != nil {
		return err
	}
	return t.finish(ctx)
}

// finish is the store's commit, as opposed to a method's.
func (t *tx) finish(ctx context.Context) error {
	t.finished.Store(true)
	if err := t.inner.Commit(); err != nil {
		return err
	}
	return t.await(ctx)
}

// A tx is a transaction on the writer, and its [sqltx.Dialect]. SQLite ends one by
// itself when a write is cancelled, so [watched] reports what really happened.
type tx struct {
	store *Store
	inner *sql.Tx

	shares    bool // it may leave its commit to others, or make theirs
	operation string
	commit    atomic.Pointer[commit] // the one that it depends on
	eviction  *time.Timer
	evicted   atomic.Bool // it kept others waiting, and was rolled back
	finished  atomic.Bool

	held       sync.Map // by storage.ID
	committed  atomic.Bool
	rolledBack atomic.Bool
	fault      atomic.Pointer[error] // the latest passing fault of a statement
}

func (t *tx) queries() *db.Queries    { return t.store.writes.WithTx(t.inner) }
func (t *tx) Pool() any               { return t.store.DB() }
func (t *tx) Explain(err error) error { return explain(err) }

func (t *tx) Read(ctx context.Context, id storage.ID) (storage.View, error) {
	return t.store.get(ctx, id)
}

// Begin waits for the writer. Every write starts here, so that the hooks always
// report to the right transaction.
func (t *tx) Begin(_, life context.Context) (*sql.Tx, error) {
	s := t.store
	t.Release(func() {})
	s.waiting.Add(1)
	inner, err := s.writer.BeginTx(context.WithValue(life, txKey{}, t), nil)
	// Once life has ended, t may have been rolled back while it still counted as waiting.
	if s.waiting.Add(-1); cmp.Or(err, life.Err()) != nil && !s.flushing.Swap(true) {
		go s.flush()
	}
	if t.inner = inner; err == nil && t.operation != "" && t.commit.Load() != nil {
		t.eviction = time.AfterFunc(maxDelay, func() {
			if t.evicted.Store(!t.finished.Load()); t.evicted.Load() {
				s.slow.Store(t.operation, true) // first, so that its next attempt commits alone
				_ = inner.Rollback()
			}
		})
	}
	return inner, err
}

func (t *tx) Claim(ctx context.Context, w storage.Write) (bool, error) {
	_, ok, err := put(ctx, t.queries(), w)
	if ok {
		t.held.Store(w.ID, true)
	} else if t.evicted.Load() {
		err = errEvicted
	}
	return ok, err
}

func (t *tx) holds(id storage.ID) bool {
	_, held := t.held.Load(id)
	return held && !t.rolledBack.Load()
}

func (t *tx) Fault() error {
	if fault := t.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}

func (t *tx) Commit(ctx context.Context, ws []storage.Write) error {
	err := t.apply(ctx, ws)
	if err != nil && t.evicted.Load() && !t.committed.Load() {
		return errEvicted
	}
	return err
}

var errEvicted = fmt.Errorf("%w: it kept finished calls waiting", storage.ErrTxLost)

func (t *tx) apply(ctx context.Context, ws []storage.Write) error {
	switch {
	case t.committed.Load():
		return storage.ErrTxEnded
	case t.rolledBack.Load():
		return storage.ErrTxAborted
	}
	for _, w := range ws {
		if _, ok, err := put(ctx, t.queries(), w); !ok {
			return cmp.Or(err, sqltx.ErrChanged)
		}
	}
	err := t.finish(ctx)
	if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY {
		return fmt.Errorf("%w: %w", storage.ErrTxRefused, err) // a deferred foreign key
	}
	return err
}

// Rollback waits for the commit of the writes that the method has seen.
func (t *tx) Rollback(ctx context.Context) error {
	switch _ = t.inner.Rollback(); { // it fails only if the transaction is already over
	case t.committed.Load():
		return storage.ErrTxEnded
	case t.evicted.Load():
		return errEvicted
	}
	return cmp.Or(t.Fault(), t.await(ctx))
}

func (t *tx) Release(end func()) {
	if end(); t.eviction != nil {
		t.eviction.Stop()
	}
	t.held.Clear()
}
