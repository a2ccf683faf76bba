package storage

import (
	"cmp"
	"iter"
	"time"
)

// This file has what a store gives package admin, so that a service need not link that.

// A Query is the part of an operator's filter that a store can answer from an index.
type Query struct {
	After ID // only later records
	// The rest are hints, which a store may ignore.
	Scope      string // if set, no other scope is wanted
	Unresolved bool   // only records that have no answer and never expire are wanted
}

// An Item is a record in a listing. It needs no body, nor a hash and detail if it has an answer.
type Item struct {
	ID   ID
	View View
}

// Compare orders records by scope and then key, byte by byte.
func Compare(a, b ID) int { return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Key, b.Key)) }

// PageSize is the most items that one query of a listing returns. So a long scan holds
// neither a connection nor a snapshot.
const PageSize = 1000

// Pages yields the items of the pages that follow after, until one is short or fails.
func Pages(after ID, page func(after ID) ([]Item, error)) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for last := after; ; {
			items, err := page(last)
			if err != nil {
				yield(Item{}, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if len(items) < PageSize {
				return
			}
			last = items[PageSize-1].ID
		}
	}
}

// A CountQuery says what to count.
type CountQuery struct {
	// Unresolved counts only records that have no answer and never expire, which SQL
	// stores find by an index. Otherwise every record is read.
	Unresolved bool
	// StuckAfter is how long a running call may go without a claim or a finished
	// step. The default is a minute.
	StuckAfter time.Duration
}

// A Count is the number of an operation's records in one state.
type Count struct {
	Operation string
	State     State // or expired, partial or resuming, as package admin has them
	Records   int64
	Stuck     int64         // those that are processing, and older than StuckAfter
	Oldest    time.Duration // since the earliest first attempt; needed only for queued and resuming
}

// A Transaction is a transactional call that is running. It has no record until
// it commits, so its operation and key are known only to its own process.
type Transaction struct {
	PID         int    // of the server's process, as pg_terminate_backend takes it
	Application string // the connection's application_name
	ID          string // its virtual transaction ID, which tells it from the process's others
	// Hidden means that the rest is not known: PostgreSQL shows it only to the same
	// role, and to pg_read_all_stats.
	Hidden bool
	Client string
	State  string // such as "idle in transaction"
	Age    time.Duration
}
