package engine

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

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
	lead       *transaction    // whose Tx a member of a batch shares
	writes     []storage.Write // for a lead to commit

	ended, found atomic.Bool // found is set by TxFrom
	committed    bool

	mu      sync.Mutex
	hooks   []func(context.Context)
	running atomic.Pointer[transaction] // itself, or the member of its batch whose method runs
}

func (t *transaction) options() storage.TxOptions {
	return storage.TxOptions{Isolation: t.call.op.Isolation, Timeout: t.call.op.Timeout, Savepoints: t}
}

// Savepoint implements [storage.SavepointObserver].
func (t *transaction) Savepoint() (undo func()) {
	t = cmp.Or(t.running.Load(), t)
	t.mu.Lock()
	defer t.mu.Unlock()
	n := len(t.hooks)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.hooks = t.hooks[:min(n, len(t.hooks))]
	}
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
		if other, _ := t.call.engine.Store.(storage.SingleWriter); !t.owner().ended.Load() && other != nil && other.SingleWriter() == store.SingleWriter() {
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
	err = t.start(ctx, r, func(ctx context.Context) (tx Tx, err error) {
		switch {
		case t.handover != nil:
			tx, view, err = t.handover(ctx)
		case claim != nil:
			tx, view, err = store.claim(ctx, *claim, t.options())
		default:
			tx, err = store.begin(ctx, c.ID.Scope, t.options())
		}
		return tx, err
	})
	return view, err
}

func (t *transaction) start(ctx context.Context, r rank, begin func(context.Context) (Tx, error)) error {
	c := t.call
	if err := c.takeConnection(ctx, &t.connection, r); err != nil {
		return err
	}
	ctx = c.engine.storeContext(&c.detached)
	tx, err := begin(ctx)
	if err == nil && tx != nil {
		t.tx, t.limit = tx, time.AfterFunc(c.op.Timeout+overtime, t.connection.leave)
	}
	return err
}

// owner is the transaction that has the connection.
func (t *transaction) owner() *transaction { return cmp.Or(t.lead, t) }

// enter returns the context for code that runs inside the transaction.
func (t *transaction) enter(ctx context.Context) (context.Context, error) {
	t.Context, t.outer = ctx, transactionFrom(ctx)
	t.owner().running.Store(t)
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
	ctx := t.call.engine.storeContext(&t.call.detached)
	if !commit {
		return t.tx.Rollback(ctx)
	}
	if batch, ok := t.tx.(batchTx); ok && t.writes != nil {
		err = batch.CommitAll(ctx, t.writes)
	} else if next := t.connection.bequeath(t.call.engine); next != nil {
		defer close(next.turn)
		heir := next.place.heir
		// The exchange is two callers', so it has the values of neither.
		err = heir.call.op.Transactions.commitAndClaim(t.call.engine.storeContext(context.Background()), t.tx, w, heir)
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
