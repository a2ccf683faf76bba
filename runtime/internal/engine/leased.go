package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/admission"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Leased makes one attempt at a leased method. known is what the caller has seen of the
// record. If only is set, it claims no other than that.
func (c *Call) Leased(known storage.View, only bool) Reply {
	ctx := c.Context()
	if c.ID.Key == "" {
		defer c.limit(c.op.Timeout, nil).Stop()
		ctx, cancel := context.WithTimeout(ctx, c.op.Timeout)
		defer cancel()
		e := c.run(ctx, func() Ending { return c.Work.Run(ctx, c, nil) })
		return e.Reply()
	}
	l, view, err := c.claim(ctx, known, only)
	switch {
	case errors.Is(err, ErrStop):
		return c.Answer(view)
	case err != nil:
		return Unavailable(err)
	}
	c.lease = l
	defer c.engine.inFlight.ended(c)
	methodCtx, cancel := context.WithTimeout(ctx, c.op.Timeout)
	defer cancel()
	defer l.keep(methodCtx, cancel).Stop()
	defer c.limit(c.op.Timeout, nil).Stop()
	return l.finish(ctx, l.perform(methodCtx))
}

// claim takes the key, or returns ErrStop and the view that says why not. Most
// keys are new, so it does not look first: a refusal brings the record.
func (c *Call) claim(ctx context.Context, known storage.View, only bool) (l *lease, view storage.View, err error) {
	if c.engine.saver.isFull() {
		return nil, view, errBacklog
	}
	var connection admission.Place
	if err := c.TakeConnection(&connection); err != nil {
		return nil, view, err
	}
	defer connection.Leave()
	view, err = c.engine.Update(ctx, known, func(v storage.View) (w storage.Write, err error) {
		l = nil
		action, _ := c.Decide(v, c.Policy())
		if !action.Claims() || only && v.Revision() != known.Revision() {
			return w, ErrStop
		}
		l, w, err = c.newLease(v, action)
		return w, err
	})
	if err == nil {
		if l.stored, l.claimed = *view.Record, view.Record.UpdatedAt; time.Since(l.sent) >= c.op.lease {
			err = errors.New("the claim took longer than its lease")
		}
	}
	if err != nil && l != nil && !errors.Is(err, storage.ErrNotSent) {
		c.Count(-1)
		l.saveLater(Ending{End: machine.Unused}, false) // the claim may stand though the method will not run
	}
	return l, view, err
}

// perform runs the method, unless reconciling finds that an earlier attempt has,
// or cannot tell.
func (l *lease) perform(ctx context.Context) Ending {
	c := l.call
	if l.action == machine.Reconcile {
		switch e := c.run(ctx, func() Ending { return c.Work.Reconcile(ctx, c) }); {
		case e.End.Final():
			return e
		case e.Cause != nil:
			return uncertain(contract.Unavailable, fmt.Errorf("reconciling: %w", e.Cause))
		case e.End != machine.Retry:
			return uncertain(contract.OutcomeUnknown, errors.New("reconciling could not tell"))
		case ctx.Err() != nil:
			return uncertain(contract.Unavailable, fmt.Errorf("reconciling: %w", context.Cause(ctx)))
		}
		l.mu.Lock()
		l.action, l.steps.started = machine.Run, nil // the method has passed no step yet
		l.mu.Unlock()
	}
	e := c.run(ctx, func() Ending { return c.Work.Run(ctx, c, nil) })
	if e.End == machine.Uncertain && c.op.Policy.Holds() {
		e.refusal = contract.OutcomeUnknown
	}
	return e
}

// finish stores e, and returns what the caller may be told.
func (l *lease) finish(ctx context.Context, e Ending) Reply {
	c := l.call
	switch view, err := l.save(ctx, &e); {
	case errors.Is(err, errLeaseLost):
		c.log(slog.LevelError, "the method returned after its record was taken over or settled, so its outcome was dropped", e.Cause)
		if view.Vacant() {
			return refuse(contract.OutcomeUnknown, nil)
		}
		return c.outrun(view)
	case err != nil:
		c.log(slog.LevelError, "the outcome could not be stored yet; the key stays held", err)
		if l.saveLater(e, true); !machine.TellsUnsaved(e.End, c.op.Policy) {
			return Unavailable(err)
		}
	case c.Payload != nil && view.Record.Held():
		return Reply{Refusal: e.refusal, Cause: e.Cause, Held: true}
	}
	return e.Reply()
}

func (l *lease) saveLater(e Ending, isOutcome bool) {
	l.call.SaveLater(isOutcome, func(ctx context.Context) error {
		if _, err := l.save(ctx, &e); !errors.Is(err, errLeaseLost) {
			return err
		}
		return nil
	})
}
