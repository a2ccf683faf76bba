package storage

import "context"

// A Capacity is how much work a store's database takes at once.
type Capacity struct {
	// Pool names the connections, alike for all stores that share them. It must
	// be comparable, as a pointer is.
	Pool any
	// Claims is how many transactions and claims may be under way at once. It
	// leaves a connection for the methods' other queries. Zero means no limit.
	Claims int
	// Grouped says that concurrent calls of Swap share connections. A claim then waits for
	// its turn among the transactions, and keeps no place.
	Grouped bool
}

// A LimitedStore is a [Store] with few connections. Calls wait for it in a queue.
type LimitedStore interface {
	// Capacity describes the database that serves scope. It must not block.
	Capacity(ctx context.Context, scope string) Capacity
}

// A PeekStore is a [Store] that can read a finished record for less than Get or a refused claim costs.
type PeekStore interface {
	// Peek is called for a key that is likely to have a record. A view with no answer says nothing.
	Peek(ctx context.Context, id ID) (View, error)
}

// A CountingTx is a [Tx] that sees the statements sent through its handle.
type CountingTx interface {
	// Statements counts them. If a method adds none, it has not used its transaction.
	Statements() int
}

// A SingleWriter is a [Store] in which one open transaction blocks every other write.
// Its leases are longer, and a call nested in one of its transactions is refused.
type SingleWriter interface {
	// SingleWriter names the database, alike for all stores that share it.
	SingleWriter() string
}

// A PooledTx is a [Tx] that knows which of the service's pools it stands in for,
// so that a handle on another database does not use it.
type PooledTx interface {
	Pool() any // a *pgxpool.Pool or a *sql.DB
}

// A BatchStore is a [TxStore] that can hold several keys in one transaction.
type BatchStore[TX any] interface {
	// ClaimAll is Claim for one or more different keys of one scope. It returns a
	// view for each, even with an error, and a transaction that holds those whose
	// views are [View.Free]. If none is, the transaction is nil.
	//
	// It is also nil if a later request would not see in it what it would see alone, as
	// under a snapshot. Each request is then claimed by itself.
	ClaimAll(ctx context.Context, claims []Write, o TxOptions) (BatchTx[TX], []View, error)
}

// A BatchTx is the [Tx] of a [BatchStore].
type BatchTx[TX any] interface {
	Tx[TX]

	// CommitAll is Commit with one write for each key that is held, in the order of
	// the claims. All are stored, or none. To leave a key unused, write a
	// retryable record whose TTL is zero.
	CommitAll(ctx context.Context, ws []Write) error
}

// A HandoverStore is a [TxStore] that can begin the next caller's transaction in the
// round trip of a commit.
type HandoverStore[TX any] interface {
	// CommitAndClaim is tx.Commit(ctx, w), whose outcome does not depend on the rest.
	// It may also start Claim(claim, o) on the same connection. next is then not nil, and
	// must be called.
	CommitAndClaim(ctx context.Context, tx Tx[TX], w *Write, claim Write, o TxOptions) (next Handover[TX], err error)
}

// A Handover finishes a [TxStore.Claim] that a commit has started.
type Handover[TX any] func(context.Context) (Tx[TX], View, error)

// Free reports whether a transaction can claim the key.
func (v View) Free() bool { return v.Vacant() && !v.Locked }
