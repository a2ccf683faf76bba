package testmethod

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// FastClockCannotTakeALease holds a lease from one process, and retries from
// another whose clock is ten minutes ahead. open must connect anew to the same data.
func FastClockCannotTakeALease(t *testing.T, open func(*testing.T) idempotent.Store) {
	ahead := time.Now().Add(10 * time.Minute)
	op := Op{Rerun: true}
	Leased(t, open(t), op, func(context.Context) (string, error) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(ahead))
			Leased(t, open(t), op, func(context.Context) (string, error) { return "second", nil }).Want("k", "in-progress")
			time.Sleep(time.Second) // a store may keep its connection for a moment
		})
		return "first", nil
	}).Want("k", "first")
}
