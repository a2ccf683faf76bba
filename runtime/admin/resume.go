package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/config"
	"github.com/idemgen/idemgen/runtime/internal/engine"
)

// Resume makes each of entries due now, with a new allowance of attempts, and returns
// those for which it did, or would in a dry run. It treats faults as [Settle] does.
//
// It overrides no policy. It skips a record with no stored request, and an unknown
// outcome that its method's unknown= or ttl does not let run again; the error counts
// them. To run the second kind, release it with [Settle].
func Resume(ctx context.Context, store idempotent.Store, entries []Entry, dryRun bool) ([]Entry, error) {
	c, err := config.New(store, []idempotent.Option(nil))
	if err != nil {
		return nil, err
	}
	writer := engine.New(c.Engine)
	c.Engine.Store = readOnly{store}
	checker, refusals, mu := engine.New(c.Engine), map[string]int{}, new(sync.Mutex)
	resumed, err := each(ctx, entries, func(e Entry) error {
		view, err := store.Get(ctx, e.ID())
		if err != nil || view.Revision() != e.Revision {
			return cmp.Or(err, ErrChanged)
		}
		if refusal := background.ResumeNow(ctx, checker, e.ID(), view); refusal != nil {
			mu.Lock()
			defer mu.Unlock()
			refusals[refusal.Error()]++
			return errSkipped
		}
		if dryRun {
			return nil
		}
		if err = background.ResumeNow(ctx, writer, e.ID(), view); errors.Is(err, background.ErrChanged) {
			return ErrChanged
		}
		return err
	})
	for _, reason := range slices.Sorted(maps.Keys(refusals)) {
		err = errors.Join(err, fmt.Errorf("skipped %d: %s", refusals[reason], reason))
	}
	return resumed, err
}

// readOnly accepts each write without making it.
type readOnly struct{ idempotent.Store }

func (readOnly) Swap(context.Context, idempotent.Write) (idempotent.View, bool, error) {
	return idempotent.View{}, true, nil
}
