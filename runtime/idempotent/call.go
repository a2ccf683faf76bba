package idempotent

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// A call is one request to one operation.
type call struct {
	op    *operation
	id    ID // the key is empty under nokey=run
	hash  []byte
	label string

	parent *call       // the call whose method made this one
	held   *lease      // while a leased method runs
	header http.Header // what the method set
	salt   string      // stands in for the key when there is none
	once   sync.Once   // makes salt
}

// A reply is what a caller is told.
type reply struct {
	status   int
	body     []byte
	isRef    bool // body is the ref= field, not yet the response
	header   http.Header
	problem  *Problem // if set, status and body are not
	replayed bool
}

var (
	errShuttingDown = errors.New("the wrapper is shut down")
	errSelfBlock    = errors.New("a wrapped method was called inside a transaction on a store with one writer, and would wait for its own caller; call the unwrapped method with the same transaction")
)

func unavailable(cause error) reply { return reply{problem: errUnavailable.because(cause)} }

// execute makes one attempt, and more while wait= allows.
func (c *call) execute(ctx context.Context, attempt func(context.Context) reply) reply {
	if err := context.Cause(ctx); err != nil {
		return unavailable(err)
	}
	if c.op.wouldBlock(ctx) {
		return reply{problem: errInternal.because(errSelfBlock)}
	}
	if !c.op.enter(ctx) {
		return unavailable(errShuttingDown)
	}
	defer c.op.running.Done()

	c.parent = callFrom(ctx)
	detached := context.WithValue(context.WithoutCancel(ctx), callKey{}, c)
	r := attempt(detached)
	if r.problem == errInProgress && c.op.wait > 0 {
		return c.await(ctx, func() reply { return attempt(detached) })
	}
	return r
}

// answer is the reply to a view in which this call does not run the method.
func (c *call) answer(v View) reply {
	switch decide(v, c.hash, recovery{}) {
	case actReplay:
		r := c.op.replay(v.Record)
		r.replayed = true
		return r
	case actMismatch:
		return reply{problem: errKeyReused}
	case actHold:
		return reply{problem: errOutcomeUnknown.because(errors.New("an earlier attempt did not finish"))}
	default:
		return reply{problem: errInProgress}
	}
}

// run calls the method. Once ctx is done, an error may be no more than a symptom
// of that, so it is never final.
func (c *call) run(ctx context.Context, method func(context.Context) product) (o outcome) {
	if err := protect(func() { o = c.conclude(method(ctx)) }); err != nil {
		return uncertain(err)
	}
	if ctx.Err() != nil && o.record.State == StateFailed {
		return uncertain(fmt.Errorf("%w, and then the method failed: %s", context.Cause(ctx), o.cause.Error()))
	}
	return o
}

// write returns the write that puts r over v, on this call's behalf.
func (c *call) write(v View, r Record, ttl time.Duration) Write {
	r.Operation, r.Hash, r.Label, r.Revision = c.op.name, c.hash, c.label, token()
	if v.recorded() != StateAbsent {
		r.CreatedAt = v.Record.CreatedAt
	}
	return Write{ID: c.id, Expect: v.revision(), Record: r, TTL: ttl}
}

// token returns a revision or owner. A counter would not do: it would start
// again when a record is deleted, and match a stale writer's.
func token() int64 { return 1 + rand.Int64N(math.MaxInt64) }
