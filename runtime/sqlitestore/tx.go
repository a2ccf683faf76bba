package sqlitestore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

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
	return sqltx.ClaimAll(ctx, &tx{store: s}, claims, o.Timeout, true)
}

// write commits what fn does on the writer.
func (s *Store) write(ctx context.Context, fn func(*tx) error) error {
	t := &tx{store: s}
	if _, err := t.Begin(ctx, ctx); err != nil {
		return err
	}
	defer func() { _ = t.inner.Rollback() }() // fails only if the transaction is already over
	if err := fn(t); err != nil {
		return err
	}
	return t.inner.Commit()
}

// A tx is a transaction on the writer, and its [sqltx.Dialect]. SQLite ends one by
// itself when a write is cancelled, so [watched] reports what really happened.
type tx struct {
	store *Store
	inner *sql.Tx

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
func (t *tx) Begin(_, life context.Context) (_ *sql.Tx, err error) {
	if t.inner, err = t.store.writer.BeginTx(life, nil); err == nil {
		t.held.Clear()
		t.rolledBack.Store(false)
		t.store.current.Store(t)
	}
	return t.inner, err
}

func (t *tx) Claim(ctx context.Context, w storage.Write) (bool, error) {
	_, ok, err := put(ctx, t.queries(), w)
	if ok {
		t.held.Store(w.ID, true)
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
	err := t.inner.Commit()
	if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY {
		return fmt.Errorf("%w: %w", storage.ErrTxRefused, err) // a deferred foreign key
	}
	return err
}

func (t *tx) Rollback(context.Context) error {
	if _ = t.inner.Rollback(); t.committed.Load() { // it fails only if the transaction is already over
		return storage.ErrTxEnded
	}
	return t.Fault()
}

func (t *tx) Release(end func()) {
	end()
	t.held.Clear()
}
