package idempotent

import (
	"context"

	"github.com/idemgen/idemgen/runtime/internal/config"
)

// InOrder returns a context under which a batch call stops at the first error that is not
// final. The requests after that one do not run. Send them again together with it.
func InOrder(ctx context.Context) context.Context {
	return context.WithValue(ctx, config.InOrder{}, true)
}
