package engine

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/record"
)

// Work is a request's payload, and the function to run on it. It keeps the answer
// of its latest ending, which is the caller's unless the [Reply] has another.
type Work interface {
	// Run calls the method. tx is nil if it is leased.
	Run(ctx context.Context, c *Call, tx Tx) Ending
	// Reconcile asks what became of an earlier attempt. The ending is Retry if
	// that had no effect, final if it is known, and otherwise Uncertain.
	Reconcile(ctx context.Context, c *Call) Ending
	// Fail ends the method with an error that counts as its own.
	Fail(c *Call, err error) Ending
}

// An Ending is what came of one run.
type Ending struct {
	End        machine.End
	Content    record.Content // if the end is final
	Cause      error          // the method's error, or why its result cannot be encoded
	KeepWrites bool
	Passing    bool // the cause is a temporary fault of a database

	refusal *contract.Refusal // if set, takes the place of the work's answer
}

// Reply is that of a caller whose own run ended so.
func (e *Ending) Reply() Reply { return Reply{Refusal: e.refusal, Cause: e.Cause} }

func uncertain(refusal *contract.Refusal, cause error) Ending {
	return Ending{End: machine.Uncertain, Cause: cause, refusal: refusal}
}

// Denial returns what it means if the running method answers 401 or 403.
func (c *Call) Denial() machine.End {
	begun := false
	if l := c.lease; l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		begun = l.action != machine.Run || len(l.steps.finished) > 0
	}
	return machine.AfterDenial(begun, c.op.Policy.Async, c.Unattended)
}

// run calls the service's code, and judges its ending by what happened meanwhile.
func (c *Call) run(ctx context.Context, fn func() Ending) (e Ending) {
	c.Header, c.Status, c.Ran = nil, 0, true
	c.CalledOut.Store(false)
	if err := Protect(func() { e = fn() }); err != nil {
		return uncertain(contract.Internal, err)
	}
	transactional, passing := c.op.Transactions != nil, e.Passing
	fault := context.Cause(ctx)
	if met := c.stepFault.Load(); met != nil {
		fault = *met
	}
	switch {
	case passing && transactional:
		return uncertain(contract.Unavailable, e.Cause)
	case transactional && e.End == machine.Completed && e.Cause != nil: // it can be neither stored nor sent
		return uncertain(contract.Internal, e.Cause)
	case !passing && fault == nil, machine.AfterFault(e.End, transactional) == e.End:
		return e
	case passing:
		return uncertain(contract.Internal, e.Cause)
	case e.Cause == nil:
		return uncertain(contract.Internal, fmt.Errorf("the method ran past its timeout: %w", fault))
	}
	return uncertain(contract.Internal, fmt.Errorf("%w, and then the method failed: %s", fault, e.Cause.Error()))
}

// A panicError keeps the stack out of its text, which direct callers may print.
type panicError struct{ text, stack string }

func (e *panicError) Error() string { return "panic: " + e.text }

// Protect runs code of the service's, and turns a panic into an error.
func Protect(fn func()) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &panicError{fmt.Sprint(v), string(debug.Stack())}
		}
	}()
	fn()
	return nil
}
