package storage

import (
	"context"
	"database/sql"
	"time"
)

// A ResumeStore is a [Store] that can find the work that nobody is doing. Methods
// with unknown=resume or async=true need one.
type ResumeStore interface {
	// Due returns records of those operations that are processing, queued or unknown,
	// and whose ExpiresAt has passed, each as it was found. It moves their ExpiresAt
	// to q.Reserve from now, so that other callers get other records, and changes
	// nothing else. It passes over a record that a transaction is writing. Its cost
	// must not grow with the number of records that are not due.
	Due(ctx context.Context, q DueQuery) ([]Due, error)

	// Queued counts the queued records of those operations that are not held. It may stop at limit.
	Queued(ctx context.Context, operations []string, limit int) (int, error)
}

// A DueQuery says which records [ResumeStore.Due] returns.
type DueQuery struct {
	Operations []string
	Limit      int // the most to return; those that have been due the longest come first
	Reserve    time.Duration
}

// A Due is a record that is due for an attempt. Unlike that of a listing, it is whole.
type Due = Item

// A FairStore is a [ResumeStore] that can say whose work is waiting, so that scopes take turns.
type FairStore interface {
	// Waiting lists the processing, queued and unknown records of those operations that are not
	// held. For each state it may stop at limit, and then has those that are due first.
	Waiting(ctx context.Context, operations []string, limit int) ([]Waiting, error)
}

// A Waiting is a record in the list of a [FairStore].
type Waiting struct {
	ID     ID
	Queued bool
	DueIn  time.Duration // from now to ExpiresAt
	Pause  time.Duration // from UpdatedAt to ExpiresAt, or zero if the list does not show that
}

// A SplitStore is a [ResumeStore] that may have several databases. Each gets its own
// workers and backlog, so that a slow one delays no other.
type SplitStore interface {
	// IsSplit reports whether it has. If not, the other methods are not called.
	IsSplit() bool
	// Databases returns those that it knows, even with an error. Each is comparable.
	Databases(ctx context.Context) ([]ResumeStore, error)
	// DatabaseOf returns the one that has the records of scope.
	DatabaseOf(ctx context.Context, scope string) (ResumeStore, error)
}

// A SnapshotStore is a [ResumeStore] whose Due cannot pass over the record of a running transaction.
type SnapshotStore interface {
	// Conflicts reports whether a transaction at that level then fails to commit.
	Conflicts(ctx context.Context, scope string, level sql.IsolationLevel) bool
}
