package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/idemgen/idemgen/internal/contract"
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

	// Repeatable says that Work can run again from the same request, whatever it did to it.
	Repeatable bool

	Payload []byte // the request, encoded, if the operation stores it
	Trace   string // stored with it
	// Due is the record that an attempt in the background was found with.
	Due *storage.View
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
	Outrun   bool // the method ran, and another's record was stored
	TxUnused bool // it succeeded without using the transaction in its context
}

func refuse(r *contract.Refusal, cause error) Reply { return Reply{Refusal: r, Cause: cause} }

func unavailable(cause error) Reply { return refuse(contract.Unavailable, cause) }

// A Call is a request that is being served.
type Call struct {
	Request
	// The running method sets these.
	Header    map[string][]string
	Status    int
	CalledRPC atomic.Bool // see [RPCKey]

	engine   *Engine
	op       *Operation
	caller   context.Context
	detached callContext
	parent   *Call       // whose method made this call
	over     atomic.Bool // its context may live on, in a goroutine of the method's
	turn     place       // among the engine's running calls

	attempts, resumes int                   // of the record, this call's included
	ran               bool                  // the service's code has
	lease             *lease                // while a leased method runs
	stepFault         atomic.Pointer[error] // what the database did to its latest TxStep
	salt              string                // stands in for the key when there is none
	saltOnce          sync.Once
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
	c := e.newCall(ctx, req)
	switch {
	case ctx.Err() != nil:
		return unavailable(context.Cause(ctx))
	case c.parent != nil && e.wouldBlock(ctx):
		return refuse(contract.Internal, errSelfBlock)
	case c.ID.Key != "" && c.parent.within(func(outer *Call) bool { return outer.ID == c.ID }):
		return refuse(contract.Internal, errTwice)
	case !e.enter(c.parent):
		return unavailable(errShuttingDown)
	}
	defer e.running.Done()
	defer c.over.Store(true)
	if c.Due != nil {
		return c.attempt()
	}
	r := c.first()
	if r.Refusal == contract.InProgress && c.op.Wait > 0 {
		return c.await(r)
	}
	return r
}

// takeTurn waits until the engine has room. A nested call is part of its parent's
// work, and needs no turn of its own.
func (c *Call) takeTurn() error {
	if c.isNested() {
		return nil
	}
	return c.turn.take(c.caller, &c.engine.calls, c.engine.MaxRunning, c.engine.StoreTimeout, c.rank())
}

// attempt goes to the store.
func (c *Call) attempt() Reply {
	if err := c.takeTurn(); err != nil {
		return unavailable(err)
	}
	defer c.turn.leave()
	switch {
	case c.policy().Async && c.ID.Key != "":
		return c.accept(&c.detached)
	case c.op.Transactions == nil:
		return c.leased(&c.detached)
	case c.Due != nil:
		return c.resumeTransaction(&c.detached)
	}
	return c.transact(&c.detached)
}

func (c *Call) policy() machine.Policy {
	p := c.op.Policy
	p.Async = p.Async && c.Due == nil
	return p
}

func (c *Call) rank() rank {
	switch {
	case c.isNested():
		return nested
	case c.Due != nil:
		return background
	}
	return fresh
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

// decide returns what c does about v and, if that is to refuse, why.
func (c *Call) decide(v storage.View, p machine.Policy) (machine.Action, error) {
	r := v.Live()
	if r == nil {
		return machine.Enter(v, machine.Same, p), nil
	}
	match, same := machine.Different, false
	_, err := record.Peek(r)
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
	return machine.Enter(v, match, p), err
}

// answer is the reply to a view in which c does not run the method.
func (c *Call) answer(v storage.View) Reply {
	policy := c.policy()
	if !policy.Async {
		policy = machine.Policy{}
	}
	switch action, err := c.decide(v, policy); {
	case action == machine.Replay:
		return c.engine.replay(c.ID, v.Record)
	case action == machine.Refuse:
		return unavailable(err)
	case action == machine.Mismatch && v.Record.Operation != c.Operation:
		return refuse(contract.OtherOperation, nil)
	case action == machine.Mismatch:
		return refuse(contract.KeyReused, nil)
	case action == machine.Hold && !c.engine.saver.holds(c.ID):
		return refuse(contract.OutcomeUnknown, errors.New("an earlier attempt did not finish"))
	}
	reply := refuse(contract.InProgress, nil)
	if r := v.Live(); r != nil && policy.Async {
		content, _ := record.Peek(r) // decide has read it
		reply.Accepted = content.Request
	}
	return reply
}

// outrun is the reply of a call whose method ran, but which lost the key to another.
func (c *Call) outrun(v storage.View) Reply {
	r := c.answer(v)
	r.Outrun = true
	return r
}

func (e *Engine) replay(id storage.ID, r *storage.Record) Reply {
	content, err := e.Keys.Unpack(id, r)
	if err != nil {
		return unavailable(err)
	}
	return Reply{Stored: &content}
}

func (c *Call) log(level slog.Level, message string, err error) {
	c.engine.Log(&c.detached, level, message, c.op.Name, c.ID.Key, err)
}
