package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// ErrChanged means that a record was written after its entry was read, so what
// the operator found out may no longer hold.
var ErrChanged = errors.New("the record has changed since it was listed; check it again")

var errSharedResult = errors.New("a result belongs to one call, and would be replayed to the others' clients; settle them one at a time")

// Settle applies [idempotent.Settle] to each of entries, and returns those that it
// settled, or would settle in a dry run. It goes on past a record that has changed
// or is running or answered, and starts no more after any other fault;
// the error names them all.
func Settle[T any](ctx context.Context, store idempotent.Store, entries []Entry, s idempotent.Settlement[T], opts ...idempotent.Option) ([]Entry, error) {
	if s.State == idempotent.StateCompleted && len(entries) > 1 && slices.ContainsFunc(entries, Entry.HasResult) {
		return nil, errSharedResult
	}
	return each(ctx, entries, func(e Entry) error {
		return idempotent.Settle(ctx, pinned{store, e.Revision}, e.ID(), s, opts...)
	})
}

// errSkipped leaves an entry out of both results of each.
var errSkipped = errors.New("the record was skipped")

// atOnce is how many records are changed together, so that their commits share a flush.
const atOnce = 16

// each returns the entries that change accepted, in order. It goes on past a record
// that is no longer as it was listed. After any other fault it starts no more.
func each(ctx context.Context, entries []Entry, change func(Entry) error) (changed []Entry, _ error) {
	var faults []error
	for stop := false; len(entries) > 0 && !stop; {
		// The first goes alone, so that a fault which they all share is told once.
		batch := entries[:min(len(entries), len(changed)+1, atOnce)]
		if entries = entries[len(batch):]; ctx.Err() != nil { // which a write to the store ignores
			return changed, errors.Join(append(faults, ctx.Err())...)
		}
		errs := make([]error, len(batch))
		var wg sync.WaitGroup
		for i, e := range batch {
			wg.Go(func() { errs[i] = change(e) })
		}
		wg.Wait()
		for i, err := range errs {
			if err == nil {
				changed = append(changed, batch[i])
			} else if !errors.Is(err, errSkipped) {
				faults = append(faults, fmt.Errorf("key digest %s: %w", idempotent.KeyDigest(batch[i].Key), err))
				stop = stop || !errors.Is(err, ErrChanged) && !errors.Is(err, idempotent.ErrNotUnknown)
			}
		}
	}
	return changed, errors.Join(faults...)
}

// HasResult reports whether the operation answers a success with a body.
func (e Entry) HasResult() bool { return e.Status != http.StatusNoContent }

// pinned writes over one revision only. A retry that ran after the operator's
// check, and ended unknown too, must not be settled on that evidence.
type pinned struct {
	idempotent.Store
	revision int64
}

func (p pinned) Swap(ctx context.Context, w idempotent.Write) (idempotent.View, bool, error) {
	if confirms := w.Expect == w.Record.Revision; w.Expect != p.revision && !confirms {
		return idempotent.View{}, false, ErrChanged
	}
	return p.Store.Swap(ctx, w)
}
