// Package pace says when the clients of this module retry.
package pace

import (
	"cmp"
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const defaultMaxElapsed = time.Minute

// A Pace adds a jittered back-off to what the server asked for, so that clients
// which were all told "one second" do not all return together.
type Pace struct {
	*backoff.ExponentialBackOff
	AtLeast time.Duration // for the next wait only
}

// New returns the pace of one call.
func New() *Pace {
	p := &Pace{ExponentialBackOff: backoff.NewExponentialBackOff()}
	p.InitialInterval, p.Multiplier, p.MaxInterval = 100*time.Millisecond, 2, 5*time.Second
	return p
}

// NextBackOff implements [backoff.BackOff].
func (p *Pace) NextBackOff() time.Duration {
	wait := p.AtLeast + p.ExponentialBackOff.NextBackOff()
	p.AtLeast = 0
	return wait
}

// Options end the retries before the deadline of ctx, so that the caller gets the last
// answer instead of a wait that cannot lead anywhere. Zero limits mean the defaults.
func (p *Pace) Options(ctx context.Context, maxElapsed time.Duration, maxTries uint) []backoff.RetryOption {
	budget := cmp.Or(maxElapsed, defaultMaxElapsed)
	if deadline, ok := ctx.Deadline(); ok {
		budget = min(budget, time.Until(deadline))
	}
	return []backoff.RetryOption{backoff.WithBackOff(p), backoff.WithMaxTries(maxTries), backoff.WithMaxElapsedTime(max(budget, 1))} // zero would mean no limit
}
