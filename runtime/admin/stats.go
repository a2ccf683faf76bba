package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// DefaultStuckAfter is twice a method's default timeout.
const DefaultStuckAfter = time.Minute

// A Summary is the records of one operation, by state.
type Summary struct {
	Operation  string `json:"operation"`
	Processing int64  `json:"processing"`
	Stuck      int64  `json:"stuck"` // among Processing
	Unknown    int64  `json:"unknown"`
	Partial    int64  `json:"partial"`
	Completed  int64  `json:"completed"`
	Failed     int64  `json:"failed"`
	Retryable  int64  `json:"retryable"`
	Expired    int64  `json:"expired"`

	// The backlog is what the service will do in the background.
	Queued         int64 `json:"queued"`
	Resuming       int64 `json:"resuming"`
	BacklogSeconds int64 `json:"backlog_age_seconds"` // since the oldest of those was first received
}

// Stats returns a summary for each operation that has records, ordered by name.
// On a store that chooses its pool by scope, it covers the pools picked so far.
func Stats(ctx context.Context, store Store, q CountQuery) ([]Summary, error) {
	q.StuckAfter = cmp.Or(q.StuckAfter, DefaultStuckAfter)
	t := tally{}
	if err := t.fill(ctx, store, q); err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(t), func(a, b Summary) int { return cmp.Compare(a.Operation, b.Operation) }), nil
}

type tally map[string]Summary

func (t tally) fill(ctx context.Context, store Store, q CountQuery) error {
	if counter, ok := store.(Counter); ok {
		counts, err := counter.Count(ctx, q)
		for _, c := range counts {
			err = cmp.Or(err, t.add(c))
		}
		return err
	}
	for item, err := range store.Scan(ctx, Query{Unresolved: q.Unresolved}) {
		if err != nil {
			return err
		}
		e := NewEntry(item.ID, item.View)
		c := Count{Operation: e.Operation, State: e.State, Records: 1, Oldest: e.Age + e.UpdatedAt.Sub(e.CreatedAt)}
		if e.State == idempotent.StateProcessing && e.Age >= q.StuckAfter {
			c.Stuck = 1
		}
		if q.Unresolved && !unresolved(e.State) {
			continue
		}
		if err := t.add(c); err != nil {
			return err
		}
	}
	return nil
}

func (t tally) add(c Count) error {
	s := t[c.Operation]
	s.Operation = c.Operation
	s.Stuck += c.Stuck
	switch c.State {
	case idempotent.StateProcessing:
		s.Processing += c.Records
	case idempotent.StateUnknown:
		s.Unknown += c.Records
	case idempotent.StateQueued:
		s.Queued += c.Records
	case Resuming:
		s.Resuming += c.Records
	case Partial:
		s.Partial += c.Records
	case idempotent.StateCompleted:
		s.Completed += c.Records
	case idempotent.StateFailed:
		s.Failed += c.Records
	case idempotent.StateRetryable:
		s.Retryable += c.Records
	case Expired:
		s.Expired += c.Records
	default:
		return errState(c.State)
	}
	if c.State == idempotent.StateQueued || c.State == Resuming {
		s.BacklogSeconds = max(s.BacklogSeconds, int64(c.Oldest/time.Second))
	}
	t[c.Operation] = s
	return nil
}

// Transactions returns the running transactional calls, oldest first. Only
// PostgreSQL can see them; other stores report none.
func Transactions(ctx context.Context, store Store) ([]Transaction, error) {
	lister, ok := store.(TransactionLister)
	if !ok {
		return nil, nil
	}
	all, err := lister.Transactions(ctx)
	slices.SortFunc(all, func(a, b Transaction) int { return cmp.Compare(b.Age, a.Age) })
	return all, err
}
