package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/admission"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A Request asks for one operation's work to be done once.
type Request struct {
	Operation string
	ID        storage.ID // with no key, the work is done unprotected
	Hash      Hash
	Label     string
	Work      Work

	// LabelDecides says that a record with another label is another request's, even if Hash cannot tell.
	LabelDecides bool

	Payload []byte // the request, encoded, if the operation stores it
	Trace   string // stored with it
	// Unattended says that no caller is waiting for the reply.
	Unattended bool
}

// A Hash tells a request from others.
type Hash interface {
	// Stored returns the form to store, with the seed if another attempt may need it.
	Stored(withSeed bool) []byte
	// Matches compares with a stored hash, and fails if it cannot tell.
	Matches(stored []byte) (bool, error)
	// Seed returns what the request adds to its downstream keys.
	Seed() []byte
	// Continue takes the seed from the hash of an earlier attempt.
	Continue(stored []byte)
}

// A Reply is what the caller is told: a refusal, a stored answer, or else the
// answer that its [Work] keeps.
type Reply struct {
	Refusal *contract.Refusal
	Cause   error           // of the refusal, or the method's error
	Stored  *record.Content // a replay

	Accepted bool // it is in progress, and the request is stored for the background
	Held     bool // the request is stored, and this attempt was its last
	Outrun   bool // the method ran, and another's record was stored
	TxUnused bool // it succeeded without using the transaction in its context
}

func refuse(r *contract.Refusal, cause error) Reply { return Reply{Refusal: r, Cause: cause} }

// Unavailable is the reply that invites a retry.
func Unavailable(cause error) Reply { return refuse(contract.Unavailable, cause) }

// A Call is a request that is being served.
type Call struct {
	Request
	// The running method sets these.
	Header    map[string][]string
	Status    int
	CalledOut atomic.Bool // it has called a service whose errors look like its own

	Attempts, Resumes int  // of the record, this call's included
	Ran               bool // the service's code has

	engine   *Engine
	op       *Operation
	caller   context.Context
	detached callContext
	parent   *Call           // whose method made this call
	over     atomic.Bool     // its context may live on, in a goroutine of the method's
	turn     admission.Place // among the engine's running calls

	lease     *lease                // while a leased method runs
	stepFault atomic.Pointer[error] // what the database did to its latest TxStep
	salt      string                // stands in for the key when there is none
	saltOnce  sync.Once
}

var (
	errShuttingDown = errors.New("the wrapper is shut down")
	errTwice        = errors.New("the call is made inside another with the same scope and key, and would be refused as its duplicate; protect it once, or give it another key or a keyspace")
	errSelfBlock    = errors.New("a wrapped method was called inside a transaction on a store with one writer, and would wait for its own caller; call the unwrapped method with the same transaction")
)

func (e *Engine) newCall(ctx context.Context, req Request) *Call {
	c := &Call{Request: req, engine: e, op: e.operations[req.Operation], caller: ctx, parent: From(ctx)}
	c.detached = callContext{c}
	return c
}

// Do makes one attempt, and more while the operation's Wait allows. Once the
// method has started, the end of ctx does not stop it.
func (e *Engine) Do(ctx context.Context, req Request) Reply {
	return e.serve(ctx, req, func(c *Call) Reply {
		r := c.first()
		if r.Refusal == contract.InProgress && c.op.Wait > 0 {
			return c.await(r)
		}
		return r
	})
}

// DoWith is [Engine.Do] with one attempt, which the caller makes when it is the request's turn.
func (e *Engine) DoWith(ctx context.Context, req Request, attempt func(*Call) Reply) Reply {
	return e.serve(ctx, req, func(c *Call) Reply { return c.inTurn(attempt) })
}

func (e *Engine) serve(ctx context.Context, req Request, attempts func(*Call) Reply) Reply {
	c := e.newCall(ctx, req)
	switch {
	case ctx.Err() != nil:
		return Unavailable(context.Cause(ctx))
	case c.parent != nil && e.wouldBlock(ctx):
		return refuse(contract.Internal, errSelfBlock)
	case c.ID.Key != "" && c.parent.within(func(outer *Call) bool { return outer.ID == c.ID }):
		return refuse(contract.Internal, errTwice)
	case !e.enter(c.parent):
		return Unavailable(errShuttingDown)
	}
	defer e.running.Done()
	defer c.over.Store(true)
	return attempts(c)
}

func (c *Call) inTurn(attempt func(*Call) Reply) Reply {
	if err := c.takeTurn(); err != nil {
		return Unavailable(err)
	}
	defer c.turn.Leave()
	return attempt(c)
}

// attempt goes to the store. A key that is likely to have a record is read first, which
// costs less than a claim that is refused.
func (c *Call) attempt() (r Reply) {
	var view storage.View
	if store, ok := c.engine.Store.(storage.PeekStore); ok && c.ID.Key != "" {
		guess := c.engine.recent.Guess(c.ID)
		defer func() { guess.Learn(r.Stored != nil) }()
		if guess.Likely {
			var err error
			if view, err = c.peek(store); err != nil {
				return Unavailable(err)
			} else if view.State().Final() {
				return c.Answer(view)
			}
		}
	}
	switch {
	case c.op.Accept != nil && c.ID.Key != "":
		return c.op.Accept(c)
	case c.op.Transactions == nil:
		return c.Leased(storage.View{}, false)
	}
	return c.Transact(view.Revision())
}

func (c *Call) peek(store storage.PeekStore) (storage.View, error) {
	var connection admission.Place
	defer connection.Leave()
	if capacity := c.capacity(c.caller); !capacity.Grouped {
		if err := c.takeWithin(c.caller, capacity, &connection, c.rank()); err != nil {
			return storage.View{}, err
		}
	}
	return store.Peek(c.engine.StoreContext(c.Context()), c.ID)
}

// Op returns the call's operation.
func (c *Call) Op() *Operation { return c.op }

// Policy is the operation's, but an unattended call is never only accepted.
func (c *Call) Policy() machine.Policy {
	p := c.op.Policy
	p.Async = p.Async && !c.Unattended
	return p
}

func (c *Call) isNested() bool { return c.parent != nil && !c.parent.over.Load() }

// within reports whether c, or a call around it, is still running and matches.
func (c *Call) within(match func(*Call) bool) bool {
	for ; c != nil; c = c.parent {
		if !c.over.Load() && match(c) {
			return true
		}
	}
	return false
}

// Decide returns what c does about v and, if that is to refuse, why.
func (c *Call) Decide(v storage.View, p machine.Policy) (machine.Action, error) {
	r := v.Live()
	if r == nil {
		return machine.Enter(v, machine.Same, p), nil
	}
	match, same := machine.Different, false
	content, err := record.Peek(r)
	if err == nil && r.Operation == c.Operation && (!c.LabelDecides || r.Label == "" || r.Label == c.Label) {
		if same, err = c.Hash.Matches(r.Hash); err != nil {
			err = fmt.Errorf("it cannot be told whether the key's record is for this request: %w", err)
		}
	}
	if err != nil {
		match = machine.Unreadable
	} else if same {
		match = machine.Same
	}
	action := machine.Enter(v, match, p)
	if c.op.Transactions != nil {
		action = machine.InTransaction(action, content.HasSteps())
	}
	return action, err
}

// Answer is the reply to a view in which c does not run the method.
func (c *Call) Answer(v storage.View) Reply {
	policy := c.Policy()
	if !policy.Async {
		policy = machine.Policy{}
	}
	switch action, err := c.Decide(v, policy); {
	case action == machine.Replay:
		return c.engine.replay(c.ID, v.Record)
	case action == machine.Refuse:
		return Unavailable(err)
	case action == machine.Mismatch && v.Record.Operation != c.Operation:
		return refuse(contract.OtherOperation, nil)
	case action == machine.Mismatch:
		return refuse(contract.KeyReused, nil)
	case action == machine.Hold && !c.engine.saver.holds(c.ID):
		return refuse(contract.OutcomeUnknown, errors.New("an earlier attempt did not finish"))
	}
	reply := refuse(contract.InProgress, nil)
	if r := v.Live(); r != nil && policy.Async {
		content, _ := record.Peek(r) // Decide has read it
		reply.Accepted = content.Request
	}
	return reply
}

// outrun is the reply of a call whose method ran, but which lost the key to another.
func (c *Call) outrun(v storage.View) Reply {
	r := c.Answer(v)
	r.Outrun = true
	return r
}

func (e *Engine) replay(id storage.ID, r *storage.Record) Reply {
	content, err := e.Keys.Unpack(id, r)
	if err != nil {
		return Unavailable(err)
	}
	return Reply{Stored: &content}
}

func (c *Call) log(level slog.Level, message string, err error) {
	c.engine.Log(&c.detached, level, message, c.op.Name, c.ID.Key, err)
}
