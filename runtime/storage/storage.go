package storage

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// A Store persists records. It decides nothing: which write is allowed when is
// up to the runtime.
type Store interface {
	// Get reads a key without disturbing a call that holds it.
	Get(ctx context.Context, id ID) (View, error)

	// Swap applies w, durably, if the stored revision is w.Expect, and returns
	// the record that is stored afterwards. It also refuses to give a processing
	// record a new owner while a transaction has claimed the key.
	//
	// ok means that the write will outlive a failover. To confirm a write whose
	// reply was lost, the runtime repeats it with w.Expect set to its own revision.
	Swap(ctx context.Context, w Write) (current View, ok bool, err error)

	// Renew makes a processing record expire after lease, if it is still
	// owner's. The revision stays as it is.
	Renew(ctx context.Context, id ID, owner int64, lease time.Duration) (ok bool, err error)

	// Sweep deletes up to limit expired records that are completed, failed or
	// retryable, and returns how many.
	Sweep(ctx context.Context, limit int) (int, error)
}

// A TxStore is a [Store] in the service's own database, which can commit a
// record together with a method's writes. TX is what the method receives.
//
// The contexts given to Claim and Begin bound only those calls, not the
// transaction.
type TxStore[TX any] interface {
	Store

	// Claim reads claim.ID. If the key is vacant and not locked, it returns a
	// transaction that holds the key; otherwise the transaction is nil.
	// If the method could commit without the store's consent, the store must also
	// write claim in the transaction, so that such a commit leaves a record.
	Claim(ctx context.Context, claim Write, o TxOptions) (Tx[TX], View, error)

	// Begin returns a transaction that holds no key, for a call in scope.
	Begin(ctx context.Context, scope string, o TxOptions) (Tx[TX], error)
}

// A Tx is a store's open transaction. Exactly one call of Commit or Rollback
// ends it, whatever that returns, and makes the handle useless.
type Tx[TX any] interface {
	// Handle returns what the method is given, such as a pgx.Tx or a *sql.Tx.
	Handle() TX

	// Commit commits the handle's writes and w, which may be nil, or neither.
	// It fails if the stored revision, apart from the transaction's own claim,
	// is neither w.Expect nor that of a record since swept.
	Commit(ctx context.Context, w *Write) error

	// Rollback undoes the handle's writes. An error means that the method may
	// have been misled by a fault of the database, so its answer is not final.
	Rollback(ctx context.Context) error
}

// TxOptions configure a store's transaction.
type TxOptions struct {
	Isolation sql.IsolationLevel
	Timeout   time.Duration // how long the method may use the transaction
	// Savepoints, unless it is nil, is told of the method's savepoints by a store that sees them.
	Savepoints SavepointObserver
}

// A SavepointObserver drops the AfterCommit functions of writes that were rolled back.
type SavepointObserver interface {
	// Savepoint is called as one is set, and undo at each rollback to it.
	Savepoint() (undo func())
}

// Errors with which a [Tx] reports what a method did to it.
var (
	// ErrTxEnded means that the method's writes may have been committed without
	// the record.
	ErrTxEnded = errors.New("the method ended its own transaction")
	// ErrTxAborted means that nothing was committed, because of a mistake in the method.
	ErrTxAborted = errors.New("the method's transaction was aborted; it must return SQL errors, close its rows and not end the transaction")
	// ErrTxRefused is wrapped around the database's error when it refused the
	// method's own writes at the commit, as a deferred constraint does. Nothing was
	// committed, and that error counts as the method's.
	ErrTxRefused = errors.New("the database refused the method's writes at the commit")
)

// ErrNotSent is wrapped around an error of [Store.Swap] when the write certainly
// did not reach the database, so that there is nothing to undo.
var ErrNotSent = errors.New("the write was not sent")

// NotSent wraps [ErrNotSent] around err, unless err is nil or has it already.
func NotSent(err error) error {
	if err == nil || errors.Is(err, ErrNotSent) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrNotSent, err)
}
