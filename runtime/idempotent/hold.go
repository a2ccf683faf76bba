package idempotent

import (
	"context"
	"sync"
	"sync/atomic"
)

type holdKey struct{}

// A hold is the context of code inside a transaction.
type hold struct {
	context.Context
	call       *call
	parent     *hold
	tx         any // a Tx of the store's type
	ended      atomic.Bool
	found      atomic.Bool // by TxFrom
	connection place
	committed  bool

	mu    sync.Mutex
	hooks []func(context.Context)
}

func (h *hold) Value(key any) any {
	if key == (holdKey{}) {
		return h
	}
	return h.Context.Value(key)
}

func holdFrom(ctx context.Context) *hold {
	h, _ := valueOf(ctx, holdKey{}).(*hold)
	return h
}

// ownHold returns the transaction of the innermost call, and not of one around it.
func ownHold(ctx context.Context) *hold {
	if h := holdFrom(ctx); h != nil && h.call == callFrom(ctx) {
		return h
	}
	return nil
}

// TxFrom returns the transaction of the running method or [TxStep]. It is how a
// method with tx=pgx gets its pgx.Tx, and one with tx=sql its *sql.Tx.
func TxFrom[TX any](ctx context.Context) (tx TX, ok bool) {
	if h := ownHold(ctx); h != nil {
		if t, ok := h.tx.(Tx[TX]); ok {
			h.found.Store(true)
			return t.Handle(), true
		}
	}
	return tx, false
}

// AfterCommit has fn called once the running method's transaction has committed,
// before its caller is answered. fn is not called after a rollback or for a
// replay, and a crash can lose it: what must happen belongs in an outbox table.
// Outside a transaction, fn is called at once.
func AfterCommit(ctx context.Context, fn func(context.Context)) {
	h := ownHold(ctx)
	if h == nil {
		fn(ctx)
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.hooks = append(h.hooks, fn)
}

func (h *hold) pending() []func(context.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.hooks
}

// wouldBlock reports whether a write under ctx would wait for a transaction
// that is waiting for it.
func (w *Wrapper) wouldBlock(ctx context.Context) bool {
	store, ok := w.store.(singleWriter)
	for h := holdFrom(ctx); ok && h != nil; h = h.parent {
		if other, _ := h.call.op.store.(singleWriter); !h.ended.Load() && other != nil && other.SingleWriter() == store.SingleWriter() {
			return true
		}
	}
	return false
}
