package engine

import (
	"context"
	"sync"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/admission"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/storage"
)

const (
	minPollPause, maxPollPause = 2 * time.Millisecond, 100 * time.Millisecond
	// maxPolls keeps any number of waiting calls from taking the store's connections.
	maxPolls = 2
)

// inFlight is the table of the keys that this engine's calls are using. It lets a
// thousand duplicates cost the store what one does, and hold no connection. It
// is no cache of records, and the guarantees do not depend on it.
type inFlight struct {
	mu   sync.Mutex
	keys map[storage.ID]keyUse
}

type keyUse struct {
	first bool // a call has gone to the store itself
	// inTx is the call whose transactional method is running. It keeps duplicates
	// out of the gap between a rollback and the storing of a final error.
	inTx  *Call
	until time.Time   // a method that hangs does not keep its key for ever
	read  *sharedRead // the latest
}

func (u keyUse) running() bool { return u.inTx != nil && time.Now().Before(u.until) }

// edit changes the entry of id under the lock, and returns it as it was.
func (t *inFlight) edit(id storage.ID, change func(keyUse) keyUse) keyUse {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.keys[id]
	if u := change(old); u.first || u.inTx != nil || u.read != nil {
		t.keys[id] = u
	} else {
		delete(t.keys, id)
	}
	return old
}

func (t *inFlight) running(id storage.ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.keys[id].running()
}

// KeysInUse is the size of the table, which is zero once all calls have ended.
func (e *Engine) KeysInUse() int {
	e.inFlight.mu.Lock()
	defer e.inFlight.mu.Unlock()
	return len(e.inFlight.keys)
}

// startTx reports whether c is now the call that is running for its key.
func (t *inFlight) startTx(c *Call, limit time.Duration) (started bool) {
	t.edit(c.ID, func(u keyUse) keyUse {
		if started = !u.running(); started {
			u.inTx, u.until = c, time.Now().Add(limit)
		}
		return u
	})
	return started
}

// ended says that c's method has, and wakes those who wait for it.
func (t *inFlight) ended(c *Call) {
	t.edit(c.ID, func(u keyUse) keyUse {
		if u.read.hurry(); u.inTx == c {
			u.inTx = nil
		}
		return u
	})
}

// A sharedRead starts after all who share it have arrived, so nobody gets a view
// from before their request.
type sharedRead struct {
	timer   *time.Timer
	started bool // guarded by the table's lock
	done    chan struct{}
	view    storage.View
	err     error
}

func (r *sharedRead) hurry() {
	if r != nil && r.timer.Stop() {
		r.timer.Reset(0)
	}
}

// nextRead returns the pending read of c's key, or schedules one after pause.
func (c *Call) nextRead(pause time.Duration) (r *sharedRead) {
	t := &c.engine.inFlight
	t.edit(c.ID, func(u keyUse) keyUse {
		last := u.read
		if last == nil || last.started {
			next := &sharedRead{done: make(chan struct{})}
			next.timer, u.read = time.AfterFunc(pause, func() { c.read(next, &last, pause > 0) }), next
		} else if pause == 0 {
			last.hurry()
		}
		r = u.read
		return u
	})
	return r
}

func (c *Call) read(r *sharedRead, after **sharedRead, isPoll bool) {
	if *after != nil {
		<-(*after).done
		*after = nil // or a busy key would keep every read that it ever had
	}
	var turn admission.Place
	if isPoll {
		r.err = turn.Take(&c.detached, &c.engine.polls, maxPolls, c.engine.StoreTimeout, admission.Fresh)
		defer turn.Leave()
	}
	t := &c.engine.inFlight
	if t.edit(c.ID, func(u keyUse) keyUse { r.started = true; return u }); r.err == nil {
		r.view, r.err = c.engine.Look(&c.detached, c.op, c.ID)
	}
	t.edit(c.ID, func(u keyUse) keyUse {
		if close(r.done); u.read == r {
			u.read = nil
		}
		return u
	})
}

// Look reads a key for a caller that does not mean to claim it. Only the record
// of an async request can show that the running call is for the same one.
func (e *Engine) Look(ctx context.Context, op *Operation, id storage.ID) (v storage.View, err error) {
	running := e.inFlight.running(id)
	if !running || op.Policy.Async {
		v, err = e.Get(ctx, id)
	}
	v.Locked = v.Locked || running
	return v, err
}

// first makes c's first attempt. If another call here is busy with the key, c
// looks before it tries.
func (c *Call) first() Reply {
	if c.ID.Key == "" {
		return c.inTurn((*Call).attempt)
	}
	t := &c.engine.inFlight
	switch other := t.edit(c.ID, func(u keyUse) keyUse { u.first = true; return u }); {
	case !other.first:
		defer t.edit(c.ID, func(u keyUse) keyUse { u.first = false; return u })
		return c.inTurn((*Call).attempt)
	case other.running() && !c.op.Policy.Async:
		return refuse(contract.InProgress, nil)
	}
	r := c.nextRead(0)
	if <-r.done; r.err != nil {
		return Unavailable(r.err)
	}
	return c.actOn(r.view)
}

func (c *Call) actOn(v storage.View) Reply {
	if action, _ := c.Decide(v, c.Policy()); action.Claims() || action == machine.Accept {
		return c.inTurn((*Call).attempt)
	}
	return c.Answer(v)
}

// await implements wait=.
func (c *Call) await(reply Reply) Reply {
	start := time.Now()
	ctx, cancel := context.WithTimeout(c.caller, c.op.Wait)
	defer cancel()
	for reply.Refusal == contract.InProgress {
		r := c.nextRead(min(max(time.Since(start)/4, minPollPause), maxPollPause))
		select {
		case <-ctx.Done():
			return reply
		case <-r.done:
		}
		if r.err == nil { // or else the next read may work
			reply = c.actOn(r.view)
		}
	}
	return reply
}
