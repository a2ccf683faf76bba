package engine

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"
)

const (
	sweepBatch = 1000
	// sweepRest leaves most of the store's time with requests. A busy store is
	// slower to delete a batch, and so gets a longer rest.
	sweepRest = 3
)

// Sweep calls batch until it deletes fewer than limit records or fails.
func Sweep(ctx context.Context, batch func(limit int) (int, error)) error {
	for {
		start := time.Now()
		if n, err := batch(sweepBatch); err != nil || n < sweepBatch {
			return err
		}
		if !sleep(ctx, sweepRest*time.Since(start)) {
			return ctx.Err()
		}
	}
}

// scheduleSweep arms a timer, so that an idle engine has no goroutine.
func (e *Engine) scheduleSweep() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.SweepInterval == 0 || e.closing.Err() != nil {
		return
	}
	// Jitter keeps instances that started together from sweeping together.
	e.sweeper = time.AfterFunc(e.SweepInterval/2+rand.N(e.SweepInterval), func() {
		if e.enter(nil) {
			defer e.running.Done()
			e.sweep()
			e.scheduleSweep()
		}
	})
}

func (e *Engine) sweep() {
	err := Sweep(e.closing, func(limit int) (int, error) {
		ctx, cancel := context.WithTimeout(e.closing, e.StoreTimeout)
		defer cancel()
		return e.Store.Sweep(ctx, limit)
	})
	if err != nil && e.closing.Err() == nil {
		e.Log(e.closing, slog.LevelWarn, "expired records could not be deleted", "", "", err)
	}
}
