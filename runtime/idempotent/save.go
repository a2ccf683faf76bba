package idempotent

import (
	"context"
	"log/slog"
	"time"
)

const (
	// maxRaces bounds how often one call follows a record that keeps changing.
	maxRaces = 8

	swapTries          = 3
	maxBackgroundSaves = 4096
	backgroundSaveTime = 5 * time.Minute
)

// swap is Store.Swap with resends. A write whose reply was lost is recognised
// by its revision.
func (w *Wrapper) swap(ctx context.Context, write Write) (current View, ok bool, err error) {
	ctx = w.storeContext(ctx)
	for try := 1; ; try++ {
		current, ok, err = w.store.Swap(ctx, write)
		if err == nil {
			return current, ok || current.revision() == write.Record.Revision, nil
		}
		if try == swapTries || !sleep(ctx, time.Duration(try*try)*10*time.Millisecond) {
			return View{}, false, err
		}
	}
}

// persistLater keeps trying a failed save in the background, so that a short
// outage of the store loses no outcome.
func (c *call) persistLater(ctx context.Context, save func(context.Context) error) {
	select {
	case c.op.saving <- struct{}{}:
	default:
		return
	}
	c.op.running.Go(func() {
		defer func() { <-c.op.saving }()
		giveUp := time.Now().Add(backgroundSaveTime)
		for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
			last := !sleep(c.op.closing, pause) || time.Now().After(giveUp)
			err := save(ctx)
			if err == nil {
				return
			}
			if last {
				c.report(ctx, slog.LevelError, "idempotent: gave up writing to the store; the record may end as unknown", err)
				return
			}
		}
	})
}
