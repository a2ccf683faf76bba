package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

const heldAdvice = "a stored request is held, and gets no more attempts in the background: find it with 'idemctl list', and resume or settle it"

// ErrLapsed is how an attempt ended that stored nothing.
var ErrLapsed = errors.New("the attempt has stored no outcome: its process stopped, or could not reach the store")

// A resumer makes the attempts that no caller is waiting to make.
type resumer struct {
	store      storage.ResumeStore
	operations []string // those that store their requests
	async      []string
	wake       chan struct{}
	busy       atomic.Int64
	more       atomic.Bool // the last look may have left work that is due

	mu      sync.Mutex // guards the count of the backlog
	backlog int
	counted time.Time
}

func (r *resumer) add(store storage.Store, op *Operation) error {
	if op.Restore == nil {
		return nil
	}
	if r.operations = append(r.operations, op.Name); op.Policy.Async {
		r.async = append(r.async, op.Name)
	}
	if r.store, _ = store.(storage.ResumeStore); r.store == nil {
		return fmt.Errorf("unknown=resume and async=true need a storage.ResumeStore, and a %T is none", store)
	}
	return nil
}

func (r *resumer) hurry() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// pace is a second, unless the lease is short. It is the time between two looks
// for work, and the first back-off.
func (e *Engine) pace() time.Duration { return min(time.Second, cmp.Or(e.Lease, defaultLease)/5) }

// backoff doubles with each attempt, up to a quarter of an hour at the usual pace.
func (e *Engine) backoff(resumes int) time.Duration {
	d := min(e.pace()<<min(resumes, 10), 900*e.pace())
	return d/2 + rand.N(d/2)
}

// attemptSince describes c's attempt at a record that was created at that time.
func (c *Call) attemptSince(created, now time.Time) machine.Attempt {
	a := machine.Attempt{TTL: c.op.TTL}
	if c.Payload != nil {
		a.HasRequest, a.Recovers, a.Backoff = true, !c.op.Policy.Holds(), c.engine.backoff(c.resumes)
		a.Last = c.resumes >= c.engine.MaxResumes || now.Sub(created) >= c.op.TTL
	}
	return a
}

// resumeDue takes as much work as there are free workers, until Shutdown.
func (e *Engine) resumeDue() {
	r, tick := &e.resumer, time.NewTicker(e.pace())
	defer tick.Stop()
	for failing := false; ; {
		if free := e.Workers - int(r.busy.Load()); free > 0 {
			err := e.takeDue(free)
			if err != nil && !failing && e.closing.Err() == nil {
				e.Log(e.closing, slog.LevelWarn, "unfinished work cannot be looked for now", "", "", err)
			}
			failing = err != nil
		}
		select {
		case <-e.closing.Done():
			return
		case <-tick.C:
		case <-r.wake:
		}
	}
}

func (e *Engine) takeDue(limit int) error {
	r := &e.resumer
	ctx, cancel := context.WithTimeout(e.closing, e.StoreTimeout)
	defer cancel()
	found, err := r.store.Due(ctx, storage.DueQuery{Operations: r.operations, Limit: limit, Reserve: cmp.Or(e.Lease, defaultLease)})
	r.more.Store(len(found) == limit)
	r.busy.Add(int64(len(found)))
	for _, due := range found {
		e.running.Go(func() {
			// A method that hangs must not take a worker for good.
			done := sync.OnceFunc(func() {
				if r.busy.Add(-1); r.more.Load() {
					r.hurry()
				}
			})
			defer done()
			op := e.operations[due.View.Record.Operation]
			defer time.AfterFunc(op.Timeout+2*e.StoreTimeout, done).Stop()
			if err := e.resume(op, due); err != nil && e.closing.Err() == nil {
				e.Log(e.closing, slog.LevelWarn, "a stored request could not be resumed now", op.Name, due.ID.Key, err)
			}
		})
	}
	if len(found) == limit && int(r.busy.Load()) < e.Workers {
		r.hurry()
	}
	return err
}

// resume does what is due for one record. After an error it is left as it is, for
// an instance that has its keys or knows its types, and held once its ttl has passed.
func (e *Engine) resume(op *Operation, due storage.Due) error {
	r := due.View.Record
	content, err := e.Keys.Unpack(due.ID, r)
	if err != nil {
		return err
	}
	if r.State == storage.StateProcessing {
		content.Error = ErrLapsed.Error()
	}
	progress := machine.Progress{HasRequest: content.Request, Resumed: content.Resumes > 0, Exhausted: content.Resumes >= e.MaxResumes}
	switch action := machine.Resume(due.View, progress, op.Policy); {
	case action == machine.Postpone:
		return e.rewrite(e.closing, due.ID, *r, storage.StateUnknown, content, e.backoff(content.Resumes))
	case action.Claims():
		req := Request{Operation: op.Name, ID: due.ID, Label: r.Label, Payload: content.Body, Trace: content.Trace, Due: &due.View}
		if panicked := Protect(func() { err = op.Restore(e.closing, req) }); panicked != nil {
			err = panicked
		}
		if err == nil || due.View.Now.Sub(r.CreatedAt) < op.TTL {
			return err
		}
		content.Error = record.ErrorText(err)
	case action != machine.Hold:
		return nil
	}
	e.Log(e.closing, slog.LevelError, heldAdvice, op.Name, due.ID.Key, err)
	return e.rewrite(e.closing, due.ID, *r, storage.StateUnknown, content, storage.Forever)
}

// ErrChanged means that a record was written after it was read.
var ErrChanged = errors.New("the record has changed since it was read")

// rewrite changes a record's state, and when it is due. It keeps its owner, whose
// late result is still welcome.
func (e *Engine) rewrite(ctx context.Context, id storage.ID, r storage.Record, state storage.State, content record.Content, ttl time.Duration) error {
	w := storage.Write{ID: id, Expect: r.Revision, Record: r, TTL: ttl, Resumable: content.Request}
	content.State, w.Record.Revision = state, token()
	e.Keys.Pack(id, &w.Record, content)
	_, ok, err := e.swap(ctx, w)
	if !ok && err == nil {
		return ErrChanged
	}
	return err
}

// ResumeNow makes a record due, with a new allowance of attempts. Whatever doubt
// there is about it stays. It needs no sealing key.
func (e *Engine) ResumeNow(ctx context.Context, id storage.ID, v storage.View) error {
	state := v.State()
	if state != storage.StateUnknown && state != storage.StateQueued {
		return fmt.Errorf("the key is %s: %w", state, ErrNotUnknown)
	}
	content, err := record.Peek(v.Record)
	if err == nil && !content.Request {
		err = errors.New("its request is not stored, so only its client can send it again; that takes unknown=resume or async=true")
	}
	if content.Resumes = 0; err != nil {
		return err
	}
	return e.rewrite(ctx, id, *v.Record, state, content, 0)
}
