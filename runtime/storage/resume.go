package storage

import (
	"context"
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

	// Queued counts the queued records of those operations. It may stop at limit.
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
