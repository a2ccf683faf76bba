package idempotent

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"
)

const sweepBatch = 1000

// scheduleSweep arms a timer, so that an idle wrapper has no goroutine.
func (w *Wrapper) scheduleSweep() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sweepInterval == 0 || w.closing.Err() != nil {
		return
	}
	// Jitter keeps instances that started together from sweeping together.
	w.sweeper = time.AfterFunc(w.sweepInterval/2+rand.N(w.sweepInterval), func() {
		if w.enter(w.closing) {
			defer w.running.Done()
			w.sweep()
			w.scheduleSweep()
		}
	})
}

// sweep deletes batches until none is full, resting between them so that most
// of the store's time stays with requests.
func (w *Wrapper) sweep() {
	for {
		start := time.Now()
		ctx, cancel := context.WithTimeout(w.closing, w.storeTimeout)
		n, err := w.store.Sweep(ctx, sweepBatch)
		cancel()
		if err != nil && w.closing.Err() == nil {
			w.log().Warn("idempotent: expired records could not be deleted", slog.Any("error", err))
		}
		if err != nil || n < sweepBatch || !sleep(w.closing, 3*time.Since(start)) {
			return
		}
	}
}

// sleep reports whether d passed before ctx was done.
func sleep(ctx context.Context, d time.Duration) bool {
	t := time.NewTimer(d)
	defer t.Stop()
	select {
	case <-t.C:
		return true
	case <-ctx.Done():
		return false
	}
}
