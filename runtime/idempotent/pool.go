package idempotent

import (
	"context"
	"errors"
)

// A PooledTx is a [Tx] that knows which of the service's pools it stands in for.
type PooledTx interface {
	Pool() any // a *pgxpool.Pool or a *sql.DB
}

var (
	errOtherPool = errors.New("idempotent: the call's transaction is not from this handle's pool; give the store and the handle the same pool, and use a plain pool for another database")
	errTxOver    = errors.New("idempotent: the transaction of this context is over; for later work use the context that AfterCommit gives, or a new one")
)

// TxOn is [TxFrom] for a handle that would otherwise use pool. It returns an error
// where neither is safe: the transaction may be on another database, and a write
// through the pool is one that a retry can repeat.
func TxOn[TX any](ctx context.Context, pool any) (tx TX, ok bool, err error) {
	h := ownHold(ctx)
	if h == nil {
		return tx, false, nil
	}
	if h.ended.Load() {
		return tx, false, errTxOver
	}
	if pooled, knows := h.tx.(PooledTx); !knows || pooled.Pool() == pool {
		tx, ok = TxFrom[TX](ctx)
	}
	if !ok {
		err = errOtherPool
	}
	return tx, ok, err
}

// InTx reports whether ctx has a call's transaction, and that is still open.
func InTx(ctx context.Context) bool {
	h := ownHold(ctx)
	return h != nil && !h.ended.Load()
}

// Value hides the caller's transaction from the store's own exchanges, which a
// pool that asks [InTx] must not refuse.
func (d *sharedDeadline) Value(key any) any {
	if key == (holdKey{}) {
		return (*hold)(nil)
	}
	return d.Context.Value(key)
}
