package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
	"github.com/idemgen/idemgen/runtime/sqlitestore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// limitGrace is how long past its timeout a method may keep the only writer.
const limitGrace = time.Second

var (
	errChanged = errors.New("the record changed during the transaction")
	errOverdue = errors.New("the transaction outlived its timeout, and was rolled back")
)

// A tx is a transaction on the writer. Nothing stops a method from ending a
// *sql.Tx, and SQLite ends one by itself when a write is cancelled, so the
// connection's hooks keep track of what really happened.
type tx struct {
	store  *Store
	inner  *sql.Tx
	cancel context.CancelFunc
	limit  *time.Timer

	claim      atomic.Pointer[storage.Write]
	committed  atomic.Bool
	rolledBack atomic.Bool
	overdue    atomic.Bool
	fault      atomic.Pointer[error] // the latest passing fault of a statement
}

// onCommit returns non-zero to refuse. After a rollback, the method's further
// statements would each commit alone, with no record.
func (t *tx) onCommit() int32 {
	if t == nil {
		return 0
	}
	if t.rolledBack.Load() {
		return 1
	}
	t.committed.Store(true)
	return 0
}

func (t *tx) onRollback() {
	if t != nil {
		t.rolledBack.Store(true)
	}
}

// onResult remembers an error that makes the method's answer unfit to store, even
// if the method turns it into one of its own.
func (t *tx) onResult(err error) {
	if t != nil && (sqlstate.Passing(err) || errors.Is(err, context.DeadlineExceeded)) {
		fault := explain(err)
		t.fault.Store(&fault)
	}
}

func (t *tx) holds(id storage.ID) bool {
	if t == nil || t.rolledBack.Load() {
		return false
	}
	claim := t.claim.Load()
	return claim != nil && claim.ID == id
}

// begin waits for the writer. Every write starts here, so that the hooks always
// report to the right transaction.
func (s *Store) begin(ctx context.Context) (*tx, error) {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	inner, err := s.writer.BeginTx(life, nil)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		cancel()
		return nil, err
	}
	t := &tx{store: s, inner: inner, cancel: cancel}
	s.current.Store(t)
	return t, nil
}

func (s *Store) write(ctx context.Context, fn func(*tx) error) error {
	t, err := s.begin(ctx)
	if err != nil {
		return err
	}
	defer t.close()
	if err := fn(t); err != nil {
		return err
	}
	return t.inner.Commit()
}

// Begin implements [storage.TxStore]. SQLite's transactions are serializable
// whatever o asks for.
func (s *Store) Begin(ctx context.Context, _ string, o storage.TxOptions) (storage.Tx[*sql.Tx], error) {
	t, err := s.begin(ctx)
	if err != nil {
		return nil, explain(err)
	}
	t.limit = time.AfterFunc(o.Timeout+limitGrace, t.expire)
	return t, nil
}

// Claim implements [storage.TxStore].
func (s *Store) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[*sql.Tx], storage.View, error) {
	view, err := s.Get(ctx, claim.ID)
	if err != nil || view.Locked || !view.Vacant() {
		return nil, view, err
	}
	t, err := s.begin(ctx)
	if err != nil {
		return nil, view, explain(err)
	}
	// The claim is written first: if the method commits, it commits the claim
	// too, and the key cannot run again.
	view, ok, err := writeClaim(ctx, t.queries(), claim)
	if err != nil || !ok {
		t.close()
		return nil, view, explain(err)
	}
	t.claim.Store(&claim)
	t.limit = time.AfterFunc(o.Timeout+limitGrace, t.expire)
	return t, view, nil
}

// writeClaim returns the view from before the claim.
func writeClaim(ctx context.Context, q *db.Queries, claim storage.Write) (storage.View, bool, error) {
	if _, ok, err := put(ctx, q, claim); ok || err != nil {
		return storage.View{}, ok, err
	}
	view, err := read(ctx, q, claim.ID)
	if err != nil || !view.Vacant() {
		return view, false, err
	}
	claim.Expect = view.Record.Revision
	_, ok, err := put(ctx, q, claim)
	return view, ok, err
}

func (t *tx) expire() {
	t.overdue.Store(true)
	t.cancel()
}

func (t *tx) queries() *db.Queries { return t.store.writes.WithTx(t.inner) }

func (t *tx) Handle() *sql.Tx { return t.inner }

func (t *tx) Commit(ctx context.Context, w *storage.Write) error {
	defer t.close()
	switch {
	case t.committed.Load():
		return storage.ErrTxEnded
	case t.rolledBack.Load():
		return storage.ErrTxAborted
	case w == nil:
		return explain(t.commit())
	case w.Record.State == storage.StateFailed && t.fault.Load() != nil:
		return *t.fault.Load()
	}
	final := *w
	if claim := t.claim.Load(); claim != nil {
		final.Expect = claim.Record.Revision
	}
	_, ok, err := put(ctx, t.queries(), final)
	switch {
	case err == nil && !ok:
		err = errChanged
	case err == nil:
		err = t.commit()
	}
	return explain(err)
}

// commit marks the violation of a deferred foreign key as the method's error.
func (t *tx) commit() error {
	err := t.inner.Commit()
	if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY {
		return fmt.Errorf("%w: %w", storage.ErrTxRefused, err)
	}
	return err
}

func (t *tx) Rollback(context.Context) error {
	t.close()
	if t.committed.Load() {
		return storage.ErrTxEnded
	}
	if fault := t.fault.Load(); fault != nil {
		return *fault
	}
	if t.overdue.Load() {
		return explain(errOverdue)
	}
	return nil
}

func (t *tx) close() {
	_ = t.inner.Rollback() // fails only if the transaction is already over
	t.claim.Store(nil)
	if t.limit != nil {
		t.limit.Stop()
	}
	t.cancel()
}
