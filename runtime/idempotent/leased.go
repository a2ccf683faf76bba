package idempotent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

type (
	leasedMethod = func(context.Context) product
	reconciler   = func(context.Context) (product, Verdict)
)

// leased makes one attempt at a leased method.
func (c *call) leased(ctx context.Context, method leasedMethod, reconcile reconciler) reply {
	if c.id.Key == "" {
		ctx, cancel := context.WithTimeout(ctx, c.op.timeout)
		defer cancel()
		return c.run(ctx, method).reply
	}
	if c.op.saver.backlog() >= maxUnsaved {
		return unavailable(errBacklog)
	}
	// Most keys are new, so claim without looking: a refusal brings the record.
	var view View
	for range maxRaces {
		act := decide(view, c.hash, c.op.policy)
		if !act.attempts() {
			return c.answer(view)
		}
		l, current, err := c.claim(ctx, view, act != actRun)
		if err != nil {
			return unavailable(err)
		}
		if l != nil {
			if act != actReconcile {
				reconcile = nil
			}
			return l.attempt(ctx, method, reconcile)
		}
		view = current
	}
	return reply{problem: errInProgress}
}

// unfinished returns a record with no answer yet. It carries the status and
// retention that Settle will need.
func (c *call) unfinished(state State, owner int64, steps map[string]step) draft {
	d := detail{private: private{Steps: steps}}
	if c.op.ttl != defaultTTL {
		d.TTL = c.op.ttl
	}
	return draft{state: state, owner: owner, status: c.op.status, detail: d}
}

// claim takes the key over from view. If that is no longer current, it returns
// no lease and the view that is.
func (c *call) claim(ctx context.Context, view View, inDoubt bool) (*lease, View, error) {
	var connection place
	if err := c.takeConnection(c.detached.values, &connection, c.isNested()); err != nil {
		return nil, view, err
	}
	defer connection.leave()
	l := &lease{call: c, owner: token(), inDoubt: inDoubt, sent: time.Now()}
	if l.retried = view.recorded() != StateAbsent; l.retried {
		if err := l.learn(view.Record); err != nil {
			return nil, view, err
		}
	}
	write := c.write(view, c.unfinished(StateProcessing, l.owner, l.steps), c.op.leaseFor)
	current, ok, err := c.op.swap(ctx, write)
	if err == nil && !ok || errors.Is(err, ErrNotSent) {
		return nil, current, err
	}
	l.stored = write.Record
	if ok {
		l.stored = *current.Record
	}
	if err == nil && time.Since(l.sent) >= c.op.leaseFor {
		err = errors.New("the claim took longer than its lease")
	}
	if err != nil {
		// The claim may stand though the method will not run.
		c.saveLater(false, func(ctx context.Context) error { return unlessLost(l.save(ctx, fateUnused, draft{})) })
		return nil, View{}, err
	}
	return l, current, nil
}

// attempt runs the method under the lease, and stores what came of it.
func (l *lease) attempt(ctx context.Context, method leasedMethod, reconcile reconciler) reply {
	l.held, l.header = l, nil
	defer l.op.polls.wake(l.id)
	methodCtx, cancel := context.WithTimeout(ctx, l.op.timeout)
	defer cancel()
	defer l.keep(methodCtx, cancel).Stop()

	var e ending
	if reconcile != nil {
		e = l.reconcile(methodCtx, reconcile)
	}
	if reconcile == nil || !l.inDoubt {
		e = l.run(methodCtx, method)
		if e.fate == fateUncertain && l.op.policy == (recovery{}) {
			e.reply = reply{problem: errOutcomeUnknown.because(e.cause)}
		}
	}
	return l.finish(ctx, e)
}

// reconcile asks what became of the last attempt. It clears inDoubt if the
// method should run, and otherwise returns the ending.
func (l *lease) reconcile(ctx context.Context, reconcile reconciler) ending {
	var verdict Verdict
	e := l.run(ctx, func(ctx context.Context) (p product) {
		if p, verdict = reconcile(ctx); verdict != Done {
			return product{err: p.err}
		}
		return p
	})
	switch {
	case verdict == Done && e.fate == fateFinal:
		return e
	case e.cause != nil:
		return ending{reply: unavailable(fmt.Errorf("reconciling: %w", e.cause))}
	case verdict != NotDone:
		return ending{reply: reply{problem: errOutcomeUnknown.because(errors.New("reconciling could not tell"))}}
	case ctx.Err() != nil:
		return ending{reply: unavailable(fmt.Errorf("reconciling: %w", context.Cause(ctx)))}
	}
	l.inDoubt, l.header = false, nil
	return ending{}
}

// finish stores e, and returns what the caller may be told.
func (l *lease) finish(ctx context.Context, e ending) reply {
	current, err := l.save(ctx, e.fate, e.draft)
	switch {
	case errors.Is(err, errLeaseLost):
		l.report(ctx, slog.LevelError, "idempotent: the method returned after its record was taken over or settled, so its outcome was dropped", e.cause)
		if current.Vacant() {
			return reply{problem: errOutcomeUnknown}
		}
		return l.yield(current)
	case err != nil:
		l.report(ctx, slog.LevelError, "idempotent: the outcome could not be stored yet; the key stays held", err)
		fate, final := e.fate, e.draft
		l.saveLater(true, func(ctx context.Context) error { return unlessLost(l.save(ctx, fate, final)) })
		if fate == fateFinal && l.op.policy != (recovery{}) {
			// If the lease lapses first, another attempt may store another answer.
			return unavailable(err)
		}
	}
	return e.reply
}

// save makes the attempt's last write. A clean stop does not clear up the doubt
// about an earlier attempt, nor undo finished steps.
func (l *lease) save(ctx context.Context, f fate, final draft) (View, error) {
	return l.end(ctx, func() (draft, time.Duration) {
		state, ttl := StateRetryable, l.op.ttl
		switch {
		case f == fateFinal:
			return final, ttl
		case f == fateUncertain || l.inDoubt:
			state, ttl = StateUnknown, 0
		case len(l.steps) > 0:
			ttl = PartialRetention
		case f == fateUnused && !l.retried:
			ttl = 0
		}
		return l.unfinished(state, l.owner, l.steps), ttl
	})
}

func unlessLost(_ View, err error) error {
	if errors.Is(err, errLeaseLost) {
		return nil
	}
	return err
}
