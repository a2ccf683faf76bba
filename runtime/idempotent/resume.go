package idempotent

import "context"

// WithResumeContext makes the context of a method that runs in the background, under
// unknown=resume or async=true. It has no caller, so fn must put in what the scope
// functions read, from the stored a.Scopes. It is required if a scope comes from the
// context, and the scope functions must then give the stored values again.
//
// The authorizer and Validate do not run again in the background. To check a permission at
// the time of the effect, check it in the method. If the method returns 401 or 403:
//
//   - After a finished step or an unknown outcome, the method is tried again.
//   - Otherwise, if there is a caller, it gets the error, and the request is not resumed.
//   - Otherwise, without async=true, the method is tried again.
//   - Otherwise, with async=true, the error is final, because nobody will come back with
//     other credentials.
func WithResumeContext(fn func(ctx context.Context, a Access) (context.Context, error)) Option {
	return func(c *settings) error {
		c.ResumeContext = fn
		return require(fn != nil, "WithResumeContext: the function is nil")
	}
}

// WithWorkers sets how many methods the wrapper runs in the background at once, for
// each of the store's databases. The default is 16.
// With zero it looks for no work, and leaves that to other instances.
//
// At least one instance must have workers, or nothing runs in the background. Once a
// second, each such instance looks for work that is due.
//
// Scopes take turns for the workers, and a scope that is alone gets them all. Work to
// recover goes before a scope's new work, and moves that scope to the front once. Each
// instance renews this order once a second.
//
// Background work gets at most half of the wrapper's running calls, and half of the
// connections. When calls must wait, four calls from clients go before each one in the
// background.
func WithWorkers(n int) Option {
	return func(c *settings) error {
		c.Workers = n
		return require(n >= 0, "WithWorkers: the number must not be negative")
	}
}

// WithMaxResumes limits the attempts in the background at one request. After the
// last, its record is held for a person. The default is 25, which the back-off
// spreads over about three hours.
//
// The first wait is up to a second. The wait doubles with each attempt, up to 15 minutes,
// and jitter shortens it by up to half. An attempt that crashes the process counts, and
// is followed by the same wait. A lease of under five seconds shortens these waits, and
// also the time between looks for work.
//
// If the method sets a Retry-After header with its error, the wait is at least that long,
// up to ttl.
//
// An attempt that did not start does not count. Nor does a transactional one that is still
// running when Shutdown runs out of time: Shutdown takes up to a second more to roll it
// back.
//
// After the last attempt, the record is held until a person resumes or settles it. It is
// unknown if an attempt may have had its effect, and otherwise stays queued. If the last
// attempt is transactional and crashes, the hold comes once its timeout has passed. ttl
// also limits the attempts:
//
//   - An attempt that ends after ttl is the last one.
//   - After ttl, no attempt starts for an unknown outcome, unless the method has
//     reconcile=.
func WithMaxResumes(n int) Option {
	return func(c *settings) error {
		c.Engine.MaxResumes = n
		return require(n > 0, "WithMaxResumes: the limit must be positive")
	}
}

// WithMaxBacklog limits the queued requests of the wrapper's async=true methods,
// over all instances. Past it, new ones get [ErrUnavailable], unless their scope has
// less than a hundredth of it. At twice the limit, all do. The default is 10,000.
//
// The limits are not exact:
//
//   - Each instance counts the backlog once a second. Several instances, or calls that
//     arrive together, can exceed it a little.
//   - Only queued requests count. Requests that are running, held or unknown do not. So
//     during a provider's outage, the limit works only if the method returns Retryable.
func WithMaxBacklog(n int) Option {
	return func(c *settings) error {
		c.MaxBacklog = n
		return require(n > 0, "WithMaxBacklog: the limit must be positive")
	}
}
