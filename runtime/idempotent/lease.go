package idempotent

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

var (
	errLeaseLost = errors.New("the lease on the idempotency key was lost")
	errReturned  = errors.New("the method has already returned")
)

// A lease is one attempt's hold on a key.
type lease struct {
	*call
	owner   int64
	sent    time.Time // when the claim left, which is no later than the store's lease began
	retried bool      // there was an earlier attempt
	inDoubt bool      // an earlier attempt may have had its effect

	mu       sync.Mutex // one write at a time
	stored   Record     // as last seen in the store
	steps    map[string]step
	started  map[string]bool // steps that this attempt is running or has finished
	unstored bool            // some of steps are not in the store yet
	inTx     bool            // a TxStep is open
	txTurn   queue
	returned atomic.Bool // the method has, so its steps can write nothing
}

// keep renews the lease until ctx ends, and calls lose if the lease runs out.
// Most methods return before the first renewal, and never need a goroutine.
func (l *lease) keep(ctx context.Context, lose context.CancelFunc) *time.Timer {
	return time.AfterFunc(l.op.leaseFor/3-time.Since(l.sent), func() {
		l.renew(ctx, func() {
			if ctx.Err() == nil && !l.returned.Load() {
				l.report(ctx, slog.LevelWarn, "idempotent: the lease could not be renewed, so the method is cancelled", nil)
			}
			lose()
		})
	})
}

func (l *lease) renew(ctx context.Context, lose func()) {
	// The deadline is on this process's monotonic clock, and counts from sending,
	// so it passes before the store's does, whatever the wall clocks say.
	deadline := time.AfterFunc(l.op.leaseFor-time.Since(l.sent), lose)
	defer deadline.Stop()
	for pause := time.Duration(0); sleep(ctx, pause); {
		sent := time.Now()
		tryCtx, cancel := context.WithTimeout(ctx, min(l.op.leaseFor/3, l.op.storeTimeout))
		ok, err := l.op.store.Renew(tryCtx, l.id, l.owner, l.op.leaseFor)
		cancel()
		switch {
		case err != nil:
			pause = l.op.leaseFor / 30
		case !ok:
			lose()
			return
		default:
			deadline.Reset(l.op.leaseFor - time.Since(sent))
			pause = l.op.leaseFor/3 - time.Since(sent)
		}
	}
}

// end makes the attempt's last write.
func (l *lease) end(ctx context.Context, record func() (draft, time.Duration)) (View, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.returned.Store(true)
	return l.replace(ctx, record)
}

// replace writes record for as long as the stored one is this attempt's. The
// record is a function because a refusal can reveal more finished steps.
// l.mu must be held.
func (l *lease) replace(ctx context.Context, record func() (draft, time.Duration)) (View, error) {
	for range maxRaces {
		current, ok, err := l.op.swap(ctx, l.next(record()))
		if err == nil {
			err = l.follow(current)
		}
		if ok || err != nil {
			return current, err
		}
	}
	return View{}, errors.New("the record keeps changing")
}

// next returns the write that puts d over the attempt's own record.
func (l *lease) next(d draft, ttl time.Duration) Write {
	w := l.write(View{}, d, ttl)
	w.Expect, w.Record.Owner, w.Record.CreatedAt = l.stored.Revision, l.owner, l.stored.CreatedAt
	return w
}

// follow takes note of what the store holds, unless that is another's. A record
// that the store has lost is written anew.
func (l *lease) follow(current View) error {
	if current.Record == nil {
		l.stored.Revision = 0
		return nil
	}
	if current.Record.Owner != l.owner {
		return errLeaseLost
	}
	l.stored = *current.Record
	if l.stored.State != StateProcessing {
		return nil
	}
	return l.learn(current.Record)
}

// learn adds r's finished steps to the attempt's.
func (l *lease) learn(r *Record) error {
	d, err := l.op.unpack(l.id, r)
	if err != nil {
		return err
	}
	for name, s := range d.Steps {
		l.remember(name, s)
	}
	return nil
}

func (l *lease) remember(name string, s step) {
	if l.steps == nil {
		l.steps = map[string]step{}
	}
	l.steps[name] = s
}
