package sqlitestore

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/idemgen/idemgen/internal/sqltext"
	"github.com/idemgen/idemgen/runtime/internal/guard"
	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Begin implements [storage.TxStore]. SQLite's transactions are serializable
// whatever o asks for.
func (s *Store) Begin(ctx context.Context, _ string, o storage.TxOptions) (storage.Tx[*sql.Tx], error) {
	inner, err := sqltx.Begin(ctx, s.writer.BeginTx)
	if err != nil {
		return nil, explain(err)
	}
	return s.start(ctx, inner, nil, o)
}

// Claim implements [storage.TxStore].
func (s *Store) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[*sql.Tx], storage.View, error) {
	tx, views, err := s.ClaimAll(ctx, []storage.Write{claim}, o)
	return tx, views[0], err
}

// ClaimAll implements [storage.BatchStore]. It waits for the writer only if a key is free.
// Having the writer is the claim.
func (s *Store) ClaimAll(ctx context.Context, claims []storage.Write, o storage.TxOptions) (_ storage.BatchTx[*sql.Tx], views []storage.View, err error) {
	views = make([]storage.View, len(claims))
	for i := 0; i < len(claims) && err == nil; i++ {
		views[i], err = s.Get(ctx, claims[i].ID)
	}
	if err != nil || !slices.ContainsFunc(views, storage.View.Free) {
		return nil, views, err
	}
	inner, err := sqltx.Begin(ctx, s.writer.BeginTx)
	if err != nil {
		return nil, views, explain(err)
	}
	var held []storage.Write
	for i := 0; i < len(claims) && err == nil; i++ {
		if views[i], err = read(context.WithoutCancel(ctx), s.writes.WithTx(inner), claims[i].ID); views[i].Free() {
			held = append(held, claims[i])
		}
	}
	if err != nil || held == nil {
		return nil, views, explain(errors.Join(err, inner.Rollback()))
	}
	tx, err := s.start(ctx, inner, held, o)
	return tx, views, err
}

// write commits what fn does on the writer.
func (s *Store) write(ctx context.Context, fn func(*sql.Tx) error) error {
	tx, err := sqltx.Begin(ctx, s.writer.BeginTx)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // fails only if the transaction is already over
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// A tx is a method's transaction on the writer, and its [guard.Dialect].
type tx struct {
	call  sqltx.Tx
	store *Store
	inner *sql.Tx
	held  []storage.Write

	ending     atomic.Bool // the store has it back from the method
	rolledBack atomic.Bool // SQLite does that by itself after some errors
}

func (s *Store) start(ctx context.Context, inner *sql.Tx, held []storage.Write, o storage.TxOptions) (storage.BatchTx[*sql.Tx], error) {
	t := &tx{store: s, inner: inner, held: held}
	s.current.Store(t)
	target := struct{ sqltx.Target }{inner} // not a *sql.Tx of the handle's pool, whose prepared statements it could use
	return s.handle.Start(ctx, &t.call, target, guard.Config{
		Dialect: t, Explain: explain, Pool: s.handle.Pool, Syntax: sqltext.SQLite, Options: o, Held: held, Level: sql.LevelSerializable,
	})
}

func (*tx) Interrupt() (released bool) { return false }

func (t *tx) holds(id storage.ID) bool {
	return t != nil && slices.ContainsFunc(t.held, func(w storage.Write) bool { return w.ID == id })
}

func (t *tx) Before(context.Context, sqltext.Kind) error {
	if t.rolledBack.Load() {
		return storage.ErrTxAborted
	}
	return nil
}

func (t *tx) Commit(ctx context.Context, ws []storage.Write) error {
	defer func() { _ = t.Rollback(ctx) }()
	if t.ending.Store(true); t.rolledBack.Load() {
		return storage.ErrTxAborted
	}
	for _, w := range ws {
		if _, ok, err := put(ctx, t.store.writes.WithTx(t.inner), w); !ok {
			return cmp.Or(err, guard.ErrChanged)
		}
	}
	err := t.inner.Commit()
	if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY {
		return fmt.Errorf("%w: %w", storage.ErrTxRefused, err) // a deferred foreign key
	}
	return err
}

func (t *tx) Rollback(context.Context) error {
	t.store.current.CompareAndSwap(t, nil)
	_ = t.inner.Rollback() // fails only if the transaction is already over
	return nil
}

// A writerConnector opens connections on which nothing can commit while a method has
// them. After a rollback, its further statements would each commit alone, with no record.
type writerConnector struct {
	driver.Connector
	store *Store
}

func (w writerConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := w.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	hooks, ok := conn.(sqlite.HookRegisterer)
	if !ok {
		return nil, errors.Join(errors.New("this release of modernc.org/sqlite has no commit hook"), conn.Close())
	}
	hooks.RegisterCommitHook(func() (refuse int32) {
		if t := w.store.current.Load(); t != nil && !t.ending.Load() {
			return 1
		}
		return 0
	})
	hooks.RegisterRollbackHook(func() {
		if t := w.store.current.Load(); t != nil {
			t.rolledBack.Store(true)
		}
	})
	return conn, nil
}
