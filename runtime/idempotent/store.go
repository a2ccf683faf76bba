package idempotent

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// An ID names a record. A store keeps at most one record for each.
type ID struct {
	Scope string // see [EncodeScope]
	Key   string
}

// A State is where a key stands.
type State string

// The states. All but StateAbsent are stored as written here.
const (
	StateAbsent     State = "absent"     // never used, or past its retention
	StateProcessing State = "processing" // the method is running
	StateCompleted  State = "completed"  // its result is stored
	StateFailed     State = "failed"     // its final error is stored
	StateRetryable  State = "retryable"  // it stopped safely, and the same request may run again
	StateUnknown    State = "unknown"    // it may or may not have had its effect
)

// A Record is what a [Store] keeps for one key.
type Record struct {
	State     State
	Operation string
	Hash      []byte // its first byte is the version of the record's format
	Revision  int64  // random and never zero; new with each write
	Owner     int64  // random; new with each attempt
	Label     string
	Status    int
	Body      []byte
	Detail    []byte // private to this package

	CreatedAt time.Time // the first attempt
	UpdatedAt time.Time
	ExpiresAt time.Time // of the lease while processing, and of retention once finished
}

// PartialRetention is the retention of a retryable record that has finished
// steps: in effect for ever, because the steps' effects have happened. Such a
// record is unresolved until a retry finishes it or an operator settles it.
const PartialRetention = 250 * 365 * 24 * time.Hour

// Partial reports whether r is retryable, and has finished steps. In a query,
// that is a retryable record that expires more than 200 years from now.
func (r *Record) Partial() bool {
	return r.State == StateRetryable && r.ExpiresAt.After(r.UpdatedAt.AddDate(200, 0, 0))
}

// A View is what a store saw of one key at one moment.
type View struct {
	Record *Record   // nil if there is none
	Now    time.Time // by the store's clock; set if Record is
	// Locked reports that a transaction has claimed the key. A store need only
	// set it when the view is [View.Vacant].
	Locked bool
}

// A Write puts a record in place of another.
type Write struct {
	ID     ID
	Expect int64 // the revision to replace, or zero if there must be no record
	// Record is stored with UpdatedAt set to the store's time, ExpiresAt to TTL
	// after that, and CreatedAt, if it is zero, to that time too.
	Record Record
	TTL    time.Duration
}

// A Store persists records. It decides nothing: which write is allowed when is
// settled in this package. Package storetest checks an implementation.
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
	// transaction that holds the key; otherwise the transaction is nil. A store
	// that cannot stop a method from committing writes claim in the transaction.
	Claim(ctx context.Context, claim Write, o TxOptions) (Tx[TX], View, error)

	// Begin returns a transaction that holds no key, for a call in scope.
	Begin(ctx context.Context, scope string, o TxOptions) (Tx[TX], error)
}

// A Tx is a store's open transaction. Exactly one call of Commit or Rollback
// ends it, whatever that returns, and makes the handle useless.
type Tx[TX any] interface {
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
}

// Errors with which a [Tx] reports what a method did to it.
var (
	// ErrTxEnded means that the method's writes may have been committed without
	// the record.
	ErrTxEnded = errors.New("the method ended its own transaction")
	// ErrTxAborted means that nothing was committed, because the transaction had
	// failed or been rolled back by the time the method reported success.
	ErrTxAborted = errors.New("the method reported success, but its transaction was aborted; it must return SQL errors, close its rows and not roll back")
	// ErrTxRefused is wrapped around the database's error when it refused the
	// method's own writes at the commit, as a deferred constraint does. Nothing was
	// committed, and that error counts as the method's.
	ErrTxRefused = errors.New("the database refused the method's writes at the commit")
)

// ErrNotSent is wrapped around an error of [Store.Swap] when the write certainly
// did not reach the database, so that there is nothing to undo.
var ErrNotSent = errors.New("the write was not sent")

// A Capacity is how much work a store's database takes at once.
type Capacity struct {
	// Pool names the connections, alike for all stores that share them. It must
	// be comparable, as a pointer is.
	Pool any
	// Claims is how many transactions and claims may be under way at once. It
	// leaves a connection for the methods' other queries. Zero means no limit.
	Claims int
}

// A LimitedStore is a [Store] with few connections. Calls wait for it in a queue.
type LimitedStore interface {
	// Capacity describes the database that serves scope. It must not block.
	Capacity(ctx context.Context, scope string) Capacity
}

// A CountingTx is a [Tx] that sees the statements sent through its handle.
type CountingTx interface {
	Statements() int
}

// A singleWriter is a store in which one open transaction blocks every other write.
type singleWriter interface {
	// SingleWriter names the database, alike for all stores that share it.
	SingleWriter() string
}
