package engine

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Any attempt may find a stored request in its record, also one that another version of the
// service put there. So the engine knows when such a record is due again, but never looks for one.

// HeldAdvice is logged for a record that gets no more attempts.
const HeldAdvice = "a stored request is held, and gets no more attempts in the background: find it with 'idemctl list', and resume or settle it"

// Reserve is how long a record is left to the instance that has found it due.
func (c *Config) Reserve() time.Duration { return cmp.Or(c.Lease, defaultLease) }

// Pace is a second, unless the lease is short. It is the first back-off.
func (c *Config) Pace() time.Duration { return min(time.Second, c.Reserve()/5) }

// Backoff doubles with each attempt.
func (c *Config) Backoff(resumes int) time.Duration { return c.Pause(c.Pace() << min(resumes, 10)) }

// Pause is d with jitter, and at most a quarter of an hour at the usual pace.
func (c *Config) Pause(d time.Duration) time.Duration {
	d = min(max(d, c.Pace()), 900*c.Pace())
	return d/2 + rand.N(d/2)
}

// AttemptSince describes c's attempt at a record that was created at that time.
func (c *Call) AttemptSince(created, now time.Time) machine.Attempt {
	a := machine.Attempt{TTL: c.op.TTL}
	if c.Payload != nil {
		a.HasRequest, a.Recovers, a.Backoff = true, !c.op.Policy.Holds(), max(c.engine.Backoff(c.Resumes), c.retryAfter())
		a.Last = c.Ran && (c.Resumes >= c.engine.MaxResumes || now.Sub(created) >= c.op.TTL)
	}
	return a
}

// retryAfter is the wait that the method has asked for, up to its TTL.
func (c *Call) retryAfter() (wait time.Duration) {
	for _, value := range c.Header["Retry-After"] {
		if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
			wait = time.Duration(seconds) * time.Second
		} else if at, err := time.Parse(time.RFC1123, value); err == nil {
			wait = time.Until(at)
		}
	}
	return min(wait, c.op.TTL)
}

// LogIfHeld is given what an attempt has stored.
func (c *Call) LogIfHeld(v storage.View, cause error) {
	if c.Payload != nil && v.Record.Held() {
		c.log(slog.LevelError, HeldAdvice, cause)
	}
}
