package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/config"
	"github.com/idemgen/idemgen/runtime/internal/engine"
)

// Resume makes each of entries due now, with a new allowance of attempts, and returns
// those for which it did. They must have stored requests. It goes on past a record that
// has changed, and starts no more after any other fault.
//
// It overrides no policy. The service holds an unknown outcome again if its method
// has unknown=hold, or if its ttl has passed and there is no reconcile=. To run
// such a request, release it with [Settle].
func Resume(ctx context.Context, store idempotent.Store, entries []Entry) ([]Entry, error) {
	c, err := config.New(store, []idempotent.Option(nil))
	if err != nil {
		return nil, err
	}
	resumer := engine.New(c.Engine)
	return each(ctx, entries, func(e Entry) error {
		view, err := store.Get(ctx, e.ID())
		if err != nil || view.Revision() != e.Revision {
			return cmp.Or(err, ErrChanged)
		}
		err = resumer.ResumeNow(ctx, e.ID(), view)
		switch {
		case errors.Is(err, engine.ErrChanged):
			return ErrChanged
		case errors.Is(err, engine.ErrNotUnknown):
			return fmt.Errorf("%w: it is %s now", ErrChanged, view.State())
		}
		return err
	})
}
