package engine

import (
	"context"
	"errors"

	"github.com/idemgen/idemgen/runtime/storage"
)

var (
	errOtherPool = errors.New("idempotent: the call's transaction is not from this handle's pool; give the store and the handle the same pool, and use a plain pool for another database")
	errTxOver    = errors.New("idempotent: the transaction of this context is over; for later work use the context that AfterCommit gives, or a new one")
)

// TxOn returns the transaction of ctx for a handle that would otherwise use pool.
// It returns an error where neither is safe: the transaction may be on another
// database, and a write through the pool is one that a retry can repeat.
func TxOn[TX any](ctx context.Context, pool any) (tx TX, ok bool, err error) {
	t := ownTransaction(ctx)
	switch {
	case t == nil:
		return tx, false, nil
	case t.ended.Load():
		return tx, false, errTxOver
	}
	if pooled, knows := t.tx.(storage.PooledTx); !knows || pooled.Pool() == pool {
		tx, ok = Handle[TX](TxFrom(ctx))
	}
	if !ok {
		err = errOtherPool
	}
	return tx, ok, err
}

// InTx reports whether ctx has a call's transaction, and that is still open.
func InTx(ctx context.Context) bool {
	t := ownTransaction(ctx)
	return t != nil && !t.ended.Load()
}

// outsideCall hides the caller's transaction from the store's own exchanges, which
// a pool that asks [InTx] must not refuse.
func outsideCall(ctx context.Context) context.Context {
	return context.WithValue(ctx, callKey{}, (*Call)(nil))
}
