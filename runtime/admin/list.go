package admin

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/config"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A Filter selects the records that match all of its fields that are set.
//
// In SQL stores, a filter with a Scope, or with only [Unresolved] States,
// uses an index. Any other reads the table until it has enough.
type Filter struct {
	States    []idempotent.State // any of these; by default, all but [Expired]
	Operation string
	Scope     string // as [idempotent.EncodeScope] returns it
	Key       string
	KeyDigest string // as in log lines and spans
	Label     string
	Cause     string        // as [Entry.CauseID] returns it
	OlderThan time.Duration // since the last write
	After     idempotent.ID // the last record of the page before
}

// Compare orders records by scope and then key, byte by byte.
func Compare(a, b idempotent.ID) int { return storage.Compare(a, b) }

// List yields the records that match f, in the order of [Compare], and ends after
// an error. To page, stop early and set f.After next time. To see sealed errors,
// pass the wrapper's [idempotent.WithSealing].
func List(ctx context.Context, store Store, f Filter, opts ...idempotent.Option) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		c, err := config.New(store, opts)
		if err != nil {
			yield(Entry{}, err)
			return
		}
		for e, err := range f.scan(ctx, store) {
			if e.open(c.Engine.Keys); (err != nil || f.matches(e)) && !yield(e, err) {
				return
			}
		}
	}
}

// scan yields the records that may match, and none outside f's scope.
func (f Filter) scan(ctx context.Context, store Store) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for item, err := range store.Scan(ctx, f.query()) {
			if err != nil {
				yield(Entry{}, err)
				return
			}
			if f.Scope != "" && item.ID.Scope > f.Scope || !yield(NewEntry(item.ID, item.View), nil) {
				return
			}
		}
	}
}

func (f Filter) query() Query {
	resolved := func(s idempotent.State) bool { return !unresolved(s) }
	q := Query{After: f.After, Scope: f.Scope, Unresolved: f.Cause != "" || len(f.States) > 0 && !slices.ContainsFunc(f.States, resolved)}
	if f.Scope > q.After.Scope {
		q.After = idempotent.ID{Scope: f.Scope} // no key is empty
	}
	return q
}

func (f Filter) matches(e Entry) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	return (slices.Contains(f.States, e.State) || len(f.States) == 0 && e.State != Expired) &&
		is(f.Operation, e.Operation) && is(f.Scope, e.Scope) && is(f.Key, e.Key) && is(f.Label, e.Label) &&
		(f.OlderThan == 0 || e.Age >= f.OlderThan) &&
		(f.KeyDigest == "" || f.KeyDigest == idempotent.KeyDigest(e.Key)) && (f.Cause == "" || f.Cause == e.CauseID())
}
