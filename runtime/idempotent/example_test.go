package idempotent_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

func ExampleIsFinal() {
	verdict := func(err error) string {
		switch {
		case err == nil:
			return "acknowledge"
		case idempotent.IsFinal(err), errors.Is(err, idempotent.ErrOutcomeUnknown):
			return "set aside for a person"
		default:
			return "redeliver"
		}
	}
	fmt.Println(verdict(idempotent.ErrKeyReused))
	fmt.Println(verdict(idempotent.ErrInProgress))
	// Output:
	// set aside for a person
	// redeliver
}

// On a bare context a step just runs, so a method can be tested with no wrapper.
func ExampleStep() {
	receipt, err := idempotent.Step(context.Background(), "charge", func(ctx context.Context) (string, error) {
		return fmt.Sprintf("charged under a key of %d characters", len(idempotent.DownstreamKey(ctx, "charge"))), nil
	})
	fmt.Println(receipt, err)
	// Output: charged under a key of 36 characters <nil>
}
