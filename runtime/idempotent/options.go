package idempotent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/config"
	"github.com/idemgen/idemgen/runtime/internal/engine"
)

// An Option configures a generated wrapper, the middleware or an RPC interceptor.
// A bad value fails the constructor.
type Option func(*settings) error

type settings = config.Config[Access, Event]

// An Access is what a caller is about to do.
type Access struct {
	Operation string // the op= name
	ID        ID
	Scopes    []string // the values that make up ID.Scope, in the annotation's order
	// Request is the method's request value, or nil for a look-up.
	Request any
}

// WithAuthorizer runs fn before every claim, replay and look-up. A replay does
// not run the method, so it skips the permission checks in there. An error
// refuses the caller with 403, unless it maps to a [Problem] of its own.
func WithAuthorizer(fn func(context.Context, Access) error) Option {
	return func(c *settings) error {
		c.Authorize = fn
		return require(fn != nil, "WithAuthorizer: the function is nil")
	}
}

// WithKeyValidator narrows the keys accepted, which by default are 1 to 255
// printable ASCII characters. The error's text goes to the client. See [UUIDKey].
func WithKeyValidator(fn func(key string) error) Option {
	return func(c *settings) error {
		c.ValidateKey = fn
		return require(fn != nil, "WithKeyValidator: the function is nil")
	}
}

var uuidPattern = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// UUIDKey is a validator for [WithKeyValidator] that accepts UUIDs in their
// 36-character form, except the nil UUID of a client that forgot to make one.
func UUIDKey(key string) error {
	return require(uuidPattern.MatchString(key) && strings.Trim(key, "0-") != "", "the idempotency key must be a UUID other than the nil one")
}

// WithTxContext calls fn at the start of each transaction that a method or a
// [TxStep] is given, and uses the context that it returns. It is the place to
// put the transaction where repositories look for it, or to set row-level
// security. An error counts as the method's.
//
// Warning: On MySQL, a setting or a user variable stays on the connection after the
// transaction, so the next caller inherits it.
//
// On PostgreSQL, fn may run SET LOCAL ROLE. That role needs no rights on
// idempotency_records. Deferred triggers still run under it.
func WithTxContext[TX any](fn func(context.Context, TX) (context.Context, error)) Option {
	return func(c *settings) error {
		if _, ok := c.Engine.Store.(TxStore[TX]); !ok {
			return fmt.Errorf("WithTxContext: a %T has no transaction that fits a %T", c.Engine.Store, fn)
		}
		c.Engine.TxContext = func(ctx context.Context, tx engine.Tx) (context.Context, error) {
			handle, _ := engine.Handle[TX](tx)
			return fn(ctx, handle)
		}
		return require(fn != nil, "WithTxContext: the function is nil")
	}
}

// WithError answers with status and code when a method's error matches sentinel.
// The client sees the sentinel's text and not that of errors wrapping it.
// [errors.Is] finds the sentinel in a direct call's error, on replay too.
func WithError(sentinel error, status int, code string) Option {
	return func(c *settings) error {
		if sentinel == nil || code == "" || status < 400 || status > 599 {
			return fmt.Errorf("WithError(%v, %d, %q): needs an error, a 4xx or 5xx status and a code", sentinel, status, code) //nolint:errorlint // may be nil
		}
		return c.Errors.Add(sentinel, status, code)
	}
}

// WithErrorMapper chooses the answer for errors that are neither a [Problem] nor
// registered with [WithError]. A nil result leaves the default, a 500.
func WithErrorMapper(fn func(error) *Problem) Option {
	return func(c *settings) error {
		c.Errors.Mapper = fn
		return require(fn != nil, "WithErrorMapper: the function is nil")
	}
}

// WithMaxStoredBytes limits a stored result, and the step results of one call.
// The default is 1 MiB. A larger result is answered in full once, and retries
// get [ErrResponseNotStored].
func WithMaxStoredBytes(n int) Option {
	return func(c *settings) error {
		c.Engine.MaxStored = n
		return require(n > 0, "WithMaxStoredBytes: the limit must be positive")
	}
}

// WithMaxRunning limits how many of the wrapper's calls run at once. The default
// is 256. Others wait their turn for up to the store timeout, and then get
// [ErrUnavailable] with their keys unused.
//
//   - Calls wait in order of arrival. If a waiting caller disconnects, its call is dropped
//     at once.
//   - A call also gets 503 if 10,000 calls are already waiting.
//   - The size of the pool also limits transactional calls.
//   - If a method makes another wrapped call, that inner call does not wait for the outer
//     one to end.
//   - One second after its timeout, a method that is still running no longer counts
//     towards the limit, and loses its connection.
func WithMaxRunning(n int) Option {
	return func(c *settings) error {
		c.Engine.MaxRunning = n
		return require(n > 0, "WithMaxRunning: the limit must be positive")
	}
}

// WithLease sets how long a leased method's claim outlives its last renewal,
// which is how long a crash takes to show. The default is 15 seconds. On SQLite,
// where any long transaction holds renewals up, it is that plus the method's
// timeout.
func WithLease(d time.Duration) Option {
	return func(c *settings) error {
		c.Engine.Lease = d
		return require(d >= 10*time.Millisecond, "WithLease: the lease must be at least 10ms")
	}
}

// WithStoreTimeout limits each exchange with the store, the wait for a
// connection included. The default is 10 seconds.
func WithStoreTimeout(d time.Duration) Option {
	return func(c *settings) error {
		c.Engine.StoreTimeout = d
		return require(d > 0, "WithStoreTimeout: the timeout must be positive")
	}
}

// WithSweepInterval sets how often expired records are deleted. The default is
// a minute, and zero turns the sweeper off.
//
// Each wrapper's sweeper deletes 1,000 records at a time, and after each batch it rests
// for three times as long as the batch took. It never deletes an unresolved record. Redis
// needs no sweeper, because it expires records by itself.
//
// An expired record counts as absent, whether or not it has been deleted yet.
//
// Any number of instances may sweep at once, but each adds load to the database. If you
// have many instances, do one of these:
//
//   - Pass WithSweepInterval(0) in all but a few.
//   - Pass it in all of them, and run idemctl sweep on a schedule.
//
// If EXPIRED in idemctl stats keeps growing, either nothing is sweeping or sweeping fails.
// The log gives the cause of a failure.
func WithSweepInterval(d time.Duration) Option {
	return func(c *settings) error {
		c.Engine.SweepInterval = d
		return require(d >= 0, "WithSweepInterval: the interval must not be negative")
	}
}

// WithLogger sets the logger. The default is [slog.Default].
func WithLogger(l *slog.Logger) Option {
	return func(c *settings) error {
		c.Engine.Logger = l
		return require(l != nil, "WithLogger: the logger is nil")
	}
}

func require(ok bool, otherwise string) error {
	if ok {
		return nil
	}
	return errors.New(otherwise)
}
