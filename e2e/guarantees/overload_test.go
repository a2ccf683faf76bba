package guarantees_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testserver"
)

// use keeps a connection of the pool for some time.
func (d *deployment) use(ctx context.Context, span time.Duration) error {
	giveBack, err := d.borrow(ctx)
	if err == nil {
		time.Sleep(span)
		giveBack()
	}
	return err
}

func TestBurstLeavesNoKeyUnknownAndDropsAbandonedWork(t *testing.T) {
	const burst, maxRunning = 5000, 256
	onEach(t, allDrivers, func(t *testing.T, d *deployment) {
		var started, ended atomic.Int64
		var crowded atomic.Bool
		p := d.leased(d.store, func(ctx context.Context) error {
			defer ended.Add(1)
			if started.Add(1)-ended.Load() > maxRunning {
				crowded.Store(true)
			}
			return d.use(ctx, 100*time.Millisecond)
		})
		callers, leave := context.WithCancel(t.Context())
		wait := atOnce(burst, "burst", func(key string) error { return p.pay(callers, key) })
		time.Sleep(2 * time.Second)
		leave()
		endedInTime := ended.Load()
		testserver.Eventually(t, "a live request to be served", func() bool { return p.pay(t.Context(), "live") == nil })
		wait()
		check(t, shutDown(p, time.Minute))

		if crowded.Load() {
			t.Errorf("more than %d methods ran at once", maxRunning)
		}
		if late := started.Load() - endedInTime - 1; late > maxRunning {
			t.Errorf("%d methods ran after their callers had left, though only %d can have been under way", late, maxRunning)
		}
		if d.wantCompleted(d.paid()); d.paid() != int(started.Load()) {
			t.Errorf("%d methods started, and %d had their effect", started.Load(), d.paid())
		}
	})
}
