package idempotent

import "context"

// WithResumeContext makes the context of a method that runs in the background, under
// unknown=resume or async=true. It has no caller, so fn must put in what the scope
// functions read, from the stored a.Scopes. It is required if a scope comes from the
// context, and the scope functions must then give the stored values again.
func WithResumeContext(fn func(ctx context.Context, a Access) (context.Context, error)) Option {
	return func(c *settings) error {
		c.ResumeContext = fn
		return require(fn != nil, "WithResumeContext: the function is nil")
	}
}

// WithWorkers sets how many methods the wrapper runs in the background at once, for
// each of the store's databases. The default is 16.
// With zero it looks for no work, and leaves that to other instances.
func WithWorkers(n int) Option {
	return func(c *settings) error {
		c.Workers = n
		return require(n >= 0, "WithWorkers: the number must not be negative")
	}
}

// WithMaxResumes limits the attempts in the background at one request. After the
// last, its record is held for a person. The default is 25, which the back-off
// spreads over about three hours.
func WithMaxResumes(n int) Option {
	return func(c *settings) error {
		c.Engine.MaxResumes = n
		return require(n > 0, "WithMaxResumes: the limit must be positive")
	}
}

// WithMaxBacklog limits the queued requests of the wrapper's async=true methods,
// over all instances. Past it, new ones get [ErrUnavailable], unless their scope has
// less than a hundredth of it. At twice the limit, all do. The default is 10,000.
func WithMaxBacklog(n int) Option {
	return func(c *settings) error {
		c.MaxBacklog = n
		return require(n > 0, "WithMaxBacklog: the limit must be positive")
	}
}
