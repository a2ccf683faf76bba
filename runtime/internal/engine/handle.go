package engine

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/idemgen/idemgen/internal/sqltext"
	"github.com/idemgen/idemgen/runtime/storage"
)

// ErrOtherPool is the error of a handle whose pool is not the store's.
var ErrOtherPool = errors.New("idempotent: the call's transaction is not from this handle's pool; give the store and the handle the same pool, and use a plain pool for another database")

var (
	errTxOver    = errors.New("idempotent: the transaction of this context is over; for later work use the context that AfterCommit gives, or a new one")
	errNoContext = errors.New("idempotent: a write inside a transactional call has a context without that call, so it would commit alone and a retry could repeat it; " +
		"pass the call's context (in GORM, with db.WithContext), or use a plain pool for a write that is to stay outside the call")
)

// TxOn returns the transaction of ctx for a handle that would otherwise send query to pool.
// It returns an error where neither is safe: the transaction may be on another
// database, and a write through the pool is one that a retry can repeat. An empty query writes nothing.
func TxOn[TX any](ctx context.Context, pool any, query string) (tx TX, ok bool, err error) {
	t := ownTransaction(ctx)
	switch {
	case t == nil && query != "" && From(ctx) == nil && calledInTransaction() && !sqltext.IsPlainRead(query):
		return tx, false, errNoContext
	case t == nil:
		return tx, false, nil
	case t.owner().ended.Load():
		return tx, false, errTxOver
	}
	if pooled, knows := t.tx.(storage.PooledTx); !knows || pooled.Pool() == pool {
		tx, ok = Handle[TX](TxFrom(ctx))
	}
	if !ok {
		err = ErrOtherPool
	}
	return tx, ok, err
}

// inTransaction calls fn, which has a transaction. Its frame on the stack shows that to
// code which has lost the context.
//
//go:noinline
func inTransaction(fn func()) { fn() }

// inTransactionPC is where the function that inTransaction calls returns to.
var inTransactionPC = func() uintptr {
	var pc [1]uintptr
	inTransaction(func() { runtime.Callers(2, pc[:]) })
	return pc[0]
}()

func calledInTransaction() bool {
	var stack [64]uintptr
	for skip := 0; ; skip += len(stack) {
		n := runtime.Callers(skip, stack[:])
		if found := slices.Contains(stack[:n], inTransactionPC); found || n < len(stack) {
			return found
		}
	}
}

// InTx reports whether ctx has a call's transaction, and that is still open.
func InTx(ctx context.Context) bool {
	t := ownTransaction(ctx)
	return t != nil && !t.owner().ended.Load()
}

// outsideCall hides the caller's transaction from the store's own exchanges, which
// a pool that asks [InTx] must not refuse.
func outsideCall(ctx context.Context) context.Context {
	return context.WithValue(ctx, callKey{}, (*Call)(nil))
}
