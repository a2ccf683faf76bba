package background

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

// interruptFor is how long past its deadline Shutdown tries to give attempts back.
const interruptFor = time.Second

var (
	errInterrupted = errors.New("the attempt was rolled back, because the service is stopping")
	errGivenBack   = errors.New("the attempt does not count: its service was stopping, or the store was too busy to begin it")
)

// transact makes an attempt at a queued transactional call. A crash would roll
// back any count made inside the transaction, so the attempt is counted first.
func (a attempt) transact(c *engine.Call) engine.Reply {
	e, ctx, found := a.engine, c.Context(), a.due.View
	earlier, err := c.Follow(found)
	if err != nil {
		return engine.Unavailable(err)
	}
	owner := engine.Token()
	undo := c.Write(found, owner, c.Unfinished(storage.StateQueued, earlier.Steps, errGivenBack), e.Pace()/2)
	c.Count(1)
	count := c.Write(found, owner, c.Unfinished(storage.StateQueued, earlier.Steps, record.ErrLapsed), a.reserve(c))
	undo.Expect = count.Record.Revision
	giveBack := func(context.Context) error { return a.giveBack(undo) }
	a.undos.Store(&undo, nil)
	defer a.undos.Delete(&undo)
	counted, ok, err := e.Swap(ctx, count)
	if err != nil {
		if !errors.Is(err, storage.ErrNotSent) {
			c.SaveLater(false, giveBack)
		}
		return engine.Unavailable(err)
	} else if !ok {
		return c.Answer(counted)
	}
	c.Work = interruptible{c.Work, a.interrupted}
	start, reply := time.Now(), c.Transact(counted.Revision())
	switch {
	case reply.Cause == nil && reply.Refusal == nil:
		return reply
	case a.interrupted.Err() != nil:
		_ = a.giveBack(undo) // or else it counts, as after a crash
		return reply
	case !c.Ran: // as when callers have all the connections
		c.Count(-1)
	}
	// This write is refused if the attempt has stored a final error, or a rival has won.
	ended := c.AttemptSince(found.Record.CreatedAt, counted.Now.Add(time.Since(start)))
	ended.Retried = true
	state, ttl := machine.Leave(ended, machine.Retry)
	switch view, ok, _ := e.Swap(ctx, c.Write(counted, owner, c.Unfinished(state, earlier.Steps, reply.Cause), ttl)); {
	case ok:
		c.LogIfHeld(view, reply.Cause)
		reply.Held = view.Record.Held()
	case !c.Ran: // one that ran is rightly counted, and is due later
		c.SaveLater(false, giveBack)
	}
	return reply
}

// reserve is when the record is due again if the attempt stores nothing. That is only after
// its time is over if a look for work would make the transaction fail, or would hold the
// record while its last attempt still waits for a connection.
func (a attempt) reserve(c *engine.Call) time.Duration {
	e, op := a.engine, a.method.Operation
	d := e.Reserve()
	store, snapshots := e.Store.(storage.SnapshotStore)
	if c.Resumes >= e.MaxResumes || snapshots && store.Conflicts(c.Context(), c.ID.Scope, op.Isolation) {
		d = max(d, op.Timeout+2*e.StoreTimeout)
	}
	return d + e.Backoff(c.Resumes-1)
}

// An interruptible is the work of a transaction that is rolled back once stop ends.
type interruptible struct {
	engine.Work
	stop context.Context
}

func (w interruptible) Run(ctx context.Context, c *engine.Call, tx engine.Tx) engine.Ending {
	ctx, cancel := context.WithCancel(ctx)
	unwatch := context.AfterFunc(w.stop, cancel)
	defer unwatch()
	ending := w.Work.Run(ctx, c, tx)
	if w.stop.Err() != nil { // whatever it returned may be only a symptom
		return w.Fail(c, idempotent.Retryable(errInterrupted))
	}
	return ending
}

// Interrupt rolls the transactional attempts back and takes them off their records'
// counts, since the process is about to end them. It does not wait for a method to return.
func (r *runner) Interrupt() {
	r.interrupt()
	var wg sync.WaitGroup
	for key := range r.undos.Range {
		undo, _ := key.(*storage.Write)
		wg.Go(func() { _ = r.giveBack(*undo) }) // or else it counts, as after a crash
	}
	ctx, cancel := context.WithTimeout(context.Background(), interruptFor)
	go func() {
		wg.Wait()
		cancel()
	}()
	<-ctx.Done()
}

// giveBack writes undo, unless the attempt has committed. After that write it cannot.
// It goes by the owner, which a hold for the attempt's count has kept.
func (r *runner) giveBack(undo storage.Write) error {
	counted := storage.View{Record: &storage.Record{Revision: undo.Expect, Owner: undo.Record.Owner}}
	_, err := r.engine.Update(context.Background(), counted, func(v storage.View) (storage.Write, error) {
		if v.Record == nil || v.Record.Owner != undo.Record.Owner {
			return undo, engine.ErrStop
		}
		undo.Expect = v.Revision()
		return undo, nil
	})
	if errors.Is(err, engine.ErrStop) {
		return nil
	}
	return err
}
