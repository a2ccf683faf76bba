package idempotent

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
)

// A call is one request to one operation.
type call struct {
	op     *operation
	id     ID // the key is empty under nokey=run
	hash   requestHash
	label  string
	scopes []string  // the values that make up the scope
	room   [2]string // for scopes

	admitted bool // nothing refused it before the claim
	outrun   bool // its method ran, and another's record was stored

	over     atomic.Bool // its context may live on, in a goroutine of the method's
	detached callContext
	parent   *call // the call whose method made this one
	running  place
	misled   atomic.Pointer[error] // a fault of the database that a TxStep met
	txUnused bool
	held     *lease      // while a leased method runs
	header   http.Header // what the method set
	salt     string      // stands in for the key when there is none
	once     sync.Once   // makes salt
}

// A reply is what a caller is told.
type reply struct {
	status   int
	body     []byte
	raw      bool // body is a Response's
	isRef    bool // body is the ref= field, not yet the response
	header   http.Header
	problem  *Problem // if set, status and body are not
	replayed bool
	outcome  Outcome // if this is what the method itself answered
}

var (
	errShuttingDown = errors.New("the wrapper is shut down")
	errTwice        = errors.New("the call is made inside another with the same scope and key, and would be refused as its duplicate; protect it once, or give it another key or a keyspace")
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
	if c.id.Key != "" && withinCall(ctx, func(outer *call) bool { return outer.id == c.id }) {
		return reply{problem: errInternal.because(errTwice)}
	}
	if !c.op.enter(ctx) {
		return unavailable(errShuttingDown)
	}
	defer c.op.running.Done()
	defer c.over.Store(true)

	c.parent, c.detached = callFrom(ctx), callContext{ctx, c}
	r := c.first(attempt)
	if r.problem == errInProgress && c.op.wait > 0 {
		return c.await(ctx, attempt)
	}
	return r
}

// answer is the reply to a view in which this call does not run the method.
func (c *call) answer(v View) reply {
	switch decide(v, c.hash, recovery{}) {
	case actReplay:
		return c.replay(v.Record)
	case actUnreadable:
		_, err := c.hash.matches(v.Record.Hash)
		return unavailable(unreadable(err))
	case actMismatch:
		return reply{problem: errKeyReused}
	case actHold:
		if c.op.saver.holds(c.id) {
			return reply{problem: errInProgress}
		}
		return reply{problem: errOutcomeUnknown.because(errors.New("an earlier attempt did not finish"))}
	default:
		return reply{problem: errInProgress}
	}
}

// yield is the reply of a call whose method ran, but which lost the key to another.
func (c *call) yield(v View) reply {
	c.outrun = true
	return c.answer(v)
}

// run calls the method. Once ctx is done, or after a passing fault of the database,
// an error may be no more than a symptom of that, so it is never final.
func (c *call) run(ctx context.Context, method func(context.Context) product) (e ending) {
	defer time.AfterFunc(c.op.timeout+overtime, c.running.leave).Stop()
	if err := protect(func() { e = c.conclude(method(ctx)) }); err != nil {
		return uncertain(err)
	}
	if e.draft.state != StateFailed {
		return e
	}
	fault := context.Cause(ctx)
	if misled := c.misled.Load(); misled != nil {
		fault = *misled
	}
	switch {
	case sqlstate.Passing(e.cause):
		return uncertain(e.cause)
	case fault != nil:
		return uncertain(fmt.Errorf("%w, and then the method failed: %s", fault, e.cause.Error()))
	}
	return e
}

// write returns the write that puts d over v, on this call's behalf.
func (c *call) write(v View, d draft, ttl time.Duration) Write {
	r := Record{Operation: c.op.name, Hash: c.hash.current(), Label: c.label, Revision: token()}
	c.op.pack(c.id, &r, d)
	if v.recorded() != StateAbsent {
		r.CreatedAt = v.Record.CreatedAt
	}
	return Write{ID: c.id, Expect: v.revision(), Record: r, TTL: ttl}
}

// token returns a revision or owner. A counter would not do: it would start
// again when a record is deleted, and match a stale writer's.
func token() int64 { return 1 + rand.Int64N(math.MaxInt64) }
