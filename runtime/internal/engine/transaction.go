package engine

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/idemgen/idemgen/runtime/internal/admission"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A Transaction is a store's Tx that a method or a step is using, and the context
// of the code inside it.
type Transaction struct {
	context.Context
	Call      *Call
	Claim     *storage.Write // nil if it holds no key
	Committed bool

	outer      *Transaction
	tx         Tx
	connection admission.Place
	handover   handover
	lead       *Transaction // whose Tx a member of a batch shares

	ended, found atomic.Bool // found is set by TxFrom

	mu      sync.Mutex
	hooks   []func(context.Context)
	running atomic.Pointer[Transaction] // itself, or the member of its batch whose method runs
}

func (t *Transaction) options() storage.TxOptions {
	return storage.TxOptions{Isolation: t.Call.op.Isolation, Timeout: t.Call.op.Timeout, Savepoints: t}
}

// Savepoint implements [storage.SavepointObserver].
func (t *Transaction) Savepoint() (undo func()) {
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

// Value implements [context.Context].
func (t *Transaction) Value(key any) any {
	if key == (transactionKey{}) {
		return t
	}
	return t.Context.Value(key)
}

func transactionFrom(ctx context.Context) *Transaction {
	t, _ := valueOf(ctx, transactionKey{}).(*Transaction)
	return t
}

// ownTransaction returns that of the innermost call, and not of one around it.
func ownTransaction(ctx context.Context) *Transaction {
	if t := transactionFrom(ctx); t != nil && t.Call == From(ctx) {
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
		if other, _ := t.Call.engine.Store.(storage.SingleWriter); !t.owner().ended.Load() && other != nil && other.SingleWriter() == store.SingleWriter() {
			return true
		}
	}
	return false
}

// open waits for a connection unless ctx ends first, and begins. With a claim,
// there is no transaction afterwards unless the key was free.
func (t *Transaction) open(ctx context.Context, store TxStore, claim *storage.Write, r admission.Rank) (view storage.View, err error) {
	c := t.Call
	if t.Claim = claim; claim != nil && store.handsOver() {
		t.connection.Successor = t
	}
	err = t.start(ctx, r, func(ctx context.Context) (tx Tx, err error) {
		switch {
		case t.handover != nil:
			tx, view, err = t.handover(ctx)
		case claim != nil:
			var views []storage.View
			tx, views, err = store.claim(ctx, []storage.Write{*claim}, t.options())
			view = views[0]
		default:
			tx, err = store.begin(ctx, c.ID.Scope, t.options())
		}
		return tx, err
	})
	return view, err
}

func (t *Transaction) start(ctx context.Context, r admission.Rank, begin func(context.Context) (Tx, error)) error {
	c := t.Call
	if err := c.takeWithin(ctx, c.capacity(ctx), &t.connection, r); err != nil {
		return err
	}
	ctx = c.engine.StoreContext(&c.detached)
	tx, err := begin(ctx)
	if err == nil && tx != nil {
		t.tx = tx
	}
	return err
}

// HasBegun implements [admission.Successor].
func (t *Transaction) HasBegun() bool { return t.handover != nil }

// owner is the transaction that has the connection.
func (t *Transaction) owner() *Transaction { return cmp.Or(t.lead, t) }

// enter returns the context for code that runs inside the transaction.
func (t *Transaction) enter(ctx context.Context) (context.Context, error) {
	t.Context, t.outer = ctx, transactionFrom(ctx)
	t.owner().running.Store(t)
	if prepare := t.Call.engine.TxContext; prepare != nil {
		return prepare(t, t.tx)
	}
	return t, nil
}

// End commits, with ws, or else rolls back. Only a batch has more than one write.
func (t *Transaction) End(commit bool, ws ...storage.Write) (err error) {
	defer t.connection.Leave()
	if t.tx == nil || t.ended.Swap(true) {
		return nil
	}
	e := t.Call.engine
	ctx := e.StoreContext(t.Call.Context())
	if !commit {
		return t.tx.Rollback(ctx)
	}
	defer func() { t.Committed = err == nil }()
	var w *storage.Write
	if batch, ok := t.tx.(batchTx); ok && len(ws) > 1 {
		return batch.CommitAll(ctx, ws)
	} else if len(ws) > 0 {
		w = &ws[0]
	}
	var next *Transaction
	wake := t.connection.PassOn(func(s admission.Successor) bool {
		next, _ = s.(*Transaction)
		return next.Call.engine == e
	})
	if wake == nil {
		return t.tx.Commit(ctx, w)
	}
	defer wake()
	// The exchange is two callers', so it has the values of neither.
	return next.Call.op.Transactions.commitAndClaim(e.StoreContext(context.Background()), t.tx, w, next)
}

// Close is deferred, so that it covers early returns and runtime.Goexit.
func (t *Transaction) Close() { _ = t.End(false) } // a failed rollback commits nothing either

func (t *Transaction) runHooks(ctx context.Context) {
	t.mu.Lock()
	hooks := t.hooks
	t.mu.Unlock()
	if !t.Committed || len(hooks) == 0 {
		return
	}
	defer t.Call.limit(t.Call.op.Timeout, nil).Stop()
	ctx, cancel := context.WithTimeout(ctx, t.Call.op.Timeout)
	defer cancel()
	for _, hook := range hooks {
		if err := Protect(func() { hook(ctx) }); err != nil {
			t.Call.log(slog.LevelError, "an AfterCommit function failed", err)
		}
	}
}
