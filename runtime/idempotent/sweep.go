package idempotent

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/sweep"
)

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

func (w *Wrapper) sweep() {
	err := sweep.Run(w.closing, func(limit int) (int, error) {
		ctx, cancel := context.WithTimeout(w.closing, w.storeTimeout)
		defer cancel()
		return w.store.Sweep(ctx, limit)
	})
	if err != nil && w.closing.Err() == nil {
		w.log().Warn("idempotent: expired records could not be deleted", slog.Any("error", err))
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
