package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

var errLeaseLost = errors.New("the lease on the idempotency key was lost")

// A lease is one attempt's hold on a key.
type lease struct {
	call     *Call
	owner    int64
	action   machine.Action // Run, unless an earlier attempt may have had its effect
	retried  bool
	sent     time.Time   // when the claim left, which is no later than the store's lease began
	claimed  time.Time   // when that began, by the store's clock
	returned atomic.Bool // the method has, so its steps can write nothing

	mu     sync.Mutex     // one write at a time; never held across the service's code
	stored storage.Record // as last seen in the store
	steps  steps
}

// newLease returns a lease, and the write that takes it over from v.
func (c *Call) newLease(v storage.View, action machine.Action) (*lease, storage.Write, error) {
	l := &lease{call: c, owner: Token(), action: action, retried: v.Live() != nil, sent: time.Now()}
	earlier, err := c.Follow(v)
	if err != nil {
		return nil, storage.Write{}, err
	}
	c.Count(1)
	l.steps.finished = earlier.Steps
	w := c.Write(v, l.owner, c.Unfinished(storage.StateProcessing, l.steps.finished, nil), c.op.lease)
	l.stored = w.Record
	return l, w, nil
}

// keep renews the lease until ctx ends, and calls lose if the lease runs out.
// Most methods return before the first renewal, and never need a goroutine.
func (l *lease) keep(ctx context.Context, lose context.CancelFunc) *time.Timer {
	return time.AfterFunc(l.call.op.lease/3-time.Since(l.sent), func() {
		l.renew(ctx, func() {
			if ctx.Err() == nil && !l.returned.Load() {
				l.call.log(slog.LevelWarn, "the lease could not be renewed, so the method is cancelled", nil)
			}
			lose()
		})
	})
}

func (l *lease) renew(ctx context.Context, lose func()) {
	c, length := l.call, l.call.op.lease
	// The deadline is on this process's monotonic clock, and counts from sending,
	// so it passes before the store's does, whatever the wall clocks say.
	deadline := time.AfterFunc(length-time.Since(l.sent), lose)
	defer deadline.Stop()
	for pause := time.Duration(0); sleep(ctx, pause); {
		sent := time.Now()
		tryCtx, cancel := context.WithTimeout(ctx, min(length/3, c.engine.StoreTimeout))
		ok, err := c.engine.Store.Renew(tryCtx, c.ID, l.owner, length)
		cancel()
		switch {
		case err != nil:
			pause = length / 30
		case !ok:
			lose()
			return
		default:
			deadline.Reset(length - time.Since(sent))
			pause = length/3 - time.Since(sent)
		}
	}
}

// save makes the attempt's last write. It changes e if that is a final error which
// leaves out a finished step, for only the store may know of one.
func (l *lease) save(ctx context.Context, e *Ending) (storage.View, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.returned.Store(true)
	var skipped []string
	view, err := l.replace(ctx, func() storage.Write {
		if skipped = l.steps.skipped(); skipped != nil && e.End == machine.Failed {
			cause := fmt.Errorf("the steps %q are finished, and a later attempt failed without passing them: %s", skipped, e.Cause.Error())
			*e = Ending{End: machine.Stranded, Cause: cause, refusal: contract.OutcomeUnknown}
		}
		attempt := l.call.AttemptSince(l.stored.CreatedAt, l.claimed.Add(time.Since(l.sent)))
		attempt.Retried, attempt.InDoubt, attempt.HasSteps = l.retried, l.action != machine.Run, len(l.steps.finished) > 0
		state, ttl := machine.Leave(attempt, e.End)
		if e.End.Final() {
			return l.next(e.Content, ttl)
		}
		content := l.call.Unfinished(state, l.steps.finished, e.Cause)
		if state == storage.StateRetryable && !attempt.HasSteps {
			content = record.Content{State: state, Status: content.Status} // nothing is unresolved
		}
		return l.next(content, ttl)
	})
	if err == nil {
		l.call.LogIfHeld(view, e.Cause)
	}
	if err == nil && skipped != nil && e.End == machine.Completed && l.action != machine.Reconcile {
		l.call.log(slog.LevelError, fmt.Sprintf("the method succeeded without passing the finished steps %q; check whether their effects must be undone", skipped), nil)
	}
	return view, err
}

// replace writes for as long as the stored record is this attempt's. The write is
// a function because a refusal can reveal more finished steps. l.mu must be held.
func (l *lease) replace(ctx context.Context, write func() storage.Write) (storage.View, error) {
	view, err := l.call.engine.Update(ctx, storage.View{Record: &l.stored}, func(v storage.View) (_ storage.Write, err error) {
		switch {
		case !machine.Owns(v, l.owner):
			return storage.Write{}, errLeaseLost
		case v.Record == nil && time.Since(l.sent) >= l.call.op.TTL: // another attempt's answer may have expired
			return storage.Write{}, errLeaseLost
		case v.Record == nil:
			l.stored.Revision = 0
		case v.Record != &l.stored:
			l.stored, err = *v.Record, l.learn(v.Record)
		}
		return write(), err
	})
	if err == nil {
		l.stored = *view.Record
	}
	return view, err
}

// next returns the write that puts content over the attempt's own record.
func (l *lease) next(content record.Content, ttl time.Duration) storage.Write {
	w := l.call.Write(storage.View{}, l.owner, content, ttl)
	w.Expect, w.Record.CreatedAt = l.stored.Revision, l.stored.CreatedAt
	return w
}

// learn adds r's finished steps to the attempt's.
func (l *lease) learn(r *storage.Record) error {
	content, err := l.call.engine.Keys.Unpack(l.call.ID, r)
	if len(content.Steps) > 0 {
		maps.Copy(content.Steps, l.steps.finished)
		l.steps.finished = content.Steps
	}
	return err
}
