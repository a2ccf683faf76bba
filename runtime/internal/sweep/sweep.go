// Package sweep paces the deletion of expired records.
package sweep

import (
	"context"
	"time"
)

const (
	batchSize = 1000
	// restFactor leaves most of the store's time with requests. A busy store is
	// slower to delete a batch, and so gets a longer rest.
	restFactor = 3
)

// Run calls batch until it deletes fewer than limit records or fails.
func Run(ctx context.Context, batch func(limit int) (int, error)) error {
	for {
		start := time.Now()
		if n, err := batch(batchSize); err != nil || n < batchSize {
			return err
		}
		select {
		case <-time.After(restFactor * time.Since(start)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
