package engine

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// A Tx is a [storage.Tx] of any type.
type Tx interface {
	Commit(context.Context, *storage.Write) error
	Rollback(context.Context) error
}

// A TxStore is a [storage.TxStore] of any type. [Transactions] makes one.
type TxStore interface {
	claim(context.Context, storage.Write, storage.TxOptions) (Tx, storage.View, error)
	begin(context.Context, string, storage.TxOptions) (Tx, error)
	handsOver() bool
	commitAndClaim(context.Context, Tx, *storage.Write, *transaction) error
}

// A handover finishes a claim that another call's commit has started.
type handover func(context.Context) (Tx, storage.View, error)

// Transactions returns the TxStore whose transactions are a storage.Tx[TX].
func Transactions[TX any](s storage.TxStore[TX]) TxStore { return txStore[TX]{s} }

// Handle returns what a method receives of tx, if that is a TX.
func Handle[TX any](tx Tx) (handle TX, ok bool) {
	if t, ok := tx.(storage.Tx[TX]); ok {
		return t.Handle(), true
	}
	return handle, false
}

type txStore[TX any] struct{ storage.TxStore[TX] }

func (s txStore[TX]) claim(ctx context.Context, w storage.Write, o storage.TxOptions) (Tx, storage.View, error) {
	return s.Claim(ctx, w, o)
}

func (s txStore[TX]) begin(ctx context.Context, scope string, o storage.TxOptions) (Tx, error) {
	return s.Begin(ctx, scope, o)
}

func (s txStore[TX]) handsOver() bool {
	_, ok := s.TxStore.(storage.HandoverStore[TX])
	return ok
}

func (s txStore[TX]) commitAndClaim(ctx context.Context, tx Tx, w *storage.Write, next *transaction) error {
	store, _ := s.TxStore.(storage.HandoverStore[TX])
	own, ok := tx.(storage.Tx[TX])
	if !ok {
		return tx.Commit(ctx, w)
	}
	claim, err := store.CommitAndClaim(ctx, own, w, *next.claim, next.call.txOptions())
	if claim != nil {
		next.handover = func(ctx context.Context) (Tx, storage.View, error) { return claim(ctx) }
	}
	return err
}

func (c *Call) txOptions() storage.TxOptions {
	return storage.TxOptions{Isolation: c.op.Isolation, Timeout: c.op.Timeout}
}

// A transaction is a store's Tx that a method or a step is using, and the context
// of the code inside it.
type transaction struct {
	context.Context
	call       *Call
	outer      *transaction
	tx         Tx
	connection place
	limit      *time.Timer
	claim      *storage.Write
	handover   handover

	ended, found atomic.Bool // found is set by TxFrom
	committed    bool

	mu    sync.Mutex
	hooks []func(context.Context)
}

type transactionKey struct{}

func (t *transaction) Value(key any) any {
	if key == (transactionKey{}) {
		return t
	}
	return t.Context.Value(key)
}

func transactionFrom(ctx context.Context) *transaction {
	t, _ := valueOf(ctx, transactionKey{}).(*transaction)
	return t
}

// ownTransaction returns that of the innermost call, and not of one around it.
func ownTransaction(ctx context.Context) *transaction {
	if t := transactionFrom(ctx); t != nil && t.call == From(ctx) {
		return t
	}
	return nil
}

// TxFrom returns the transaction of the running method or step, or nil.
func TxFrom(ctx context.Context) Tx {
	t := ownTransaction(ctx)
	if t == nil {
		return nil
	}
	t.found.Store(true)
	return t.tx
}

// AfterCommit calls fn once the transaction of ctx has committed, or now if there is none.
func AfterCommit(ctx context.Context, fn func(context.Context)) {
	t := ownTransaction(ctx)
	if t == nil {
		fn(ctx)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hooks = append(t.hooks, fn)
}

// wouldBlock reports whether a write under ctx would wait for a transaction that
// is waiting for it.
func (e *Engine) wouldBlock(ctx context.Context) bool {
	store, ok := e.Store.(storage.SingleWriter)
	for t := transactionFrom(ctx); ok && t != nil; t = t.outer {
		if other, _ := t.call.engine.Store.(storage.SingleWriter); !t.ended.Load() && other != nil && other.SingleWriter() == store.SingleWriter() {
			return true
		}
	}
	return false
}

// open waits for a connection unless ctx ends first, and begins. With a claim,
// there is no transaction afterwards unless the key was free.
func (t *transaction) open(ctx context.Context, store TxStore, claim *storage.Write, r rank) (view storage.View, err error) {
	c := t.call
	if t.claim = claim; claim != nil && store.handsOver() {
		t.connection.heir = t
	}
	if err := c.takeConnection(ctx, &t.connection, r); err != nil {
		return view, err
	}
	ctx, cancel := c.engine.storeContext(&c.detached)
	defer cancel()
	var tx Tx
	switch {
	case t.handover != nil:
		tx, view, err = t.handover(ctx)
	case claim != nil:
		tx, view, err = store.claim(ctx, *claim, c.txOptions())
	default:
		tx, err = store.begin(ctx, c.ID.Scope, c.txOptions())
	}
	if err == nil && tx != nil {
		t.tx, t.limit = tx, time.AfterFunc(c.op.Timeout+overtime, t.connection.leave)
	}
	return view, err
}

// enter returns the context for code that runs inside the transaction.
func (t *transaction) enter(ctx context.Context) (context.Context, error) {
	t.Context, t.outer = ctx, transactionFrom(ctx)
	if prepare := t.call.engine.TxContext; prepare != nil {
		return prepare(t, t.tx)
	}
	return t, nil
}

// end commits, with w if that is not nil, or else rolls back.
func (t *transaction) end(commit bool, w *storage.Write) (err error) {
	defer t.connection.leave()
	if t.tx == nil || t.ended.Swap(true) {
		return nil
	}
	t.limit.Stop()
	ctx, cancel := t.call.engine.storeContext(&t.call.detached)
	defer cancel()
	if !commit {
		return t.tx.Rollback(ctx)
	}
	if next := t.connection.bequeath(t.call.engine); next != nil {
		defer close(next.turn)
		heir := next.place.heir
		err = heir.call.op.Transactions.commitAndClaim(ctx, t.tx, w, heir)
	} else {
		err = t.tx.Commit(ctx, w)
	}
	t.committed = err == nil
	return err
}

// close is deferred, so that it covers early returns and runtime.Goexit.
func (t *transaction) close() { _ = t.end(false, nil) } // a failed rollback commits nothing either

func (t *transaction) runHooks(ctx context.Context) {
	t.mu.Lock()
	hooks := t.hooks
	t.mu.Unlock()
	if !t.committed || len(hooks) == 0 {
		return
	}
	defer time.AfterFunc(t.call.op.Timeout+overtime, t.call.turn.leave).Stop()
	ctx, cancel := context.WithTimeout(ctx, t.call.op.Timeout)
	defer cancel()
	for _, hook := range hooks {
		if err := Protect(func() { hook(ctx) }); err != nil {
			t.call.log(slog.LevelError, "an AfterCommit function failed", err)
		}
	}
}
