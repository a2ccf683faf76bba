package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

const maxRaces, swapTries = 8, 3

// ErrStop ends an update that has nothing to write.
var ErrStop = errors.New("the record is not to be written")

// Update is the one loop that changes a record. It asks next for the write to make
// over a view, and again with the current view each time that the store refuses.
// It returns the last view, and the error of next or of the store.
func (e *Engine) Update(ctx context.Context, v storage.View, next func(storage.View) (storage.Write, error)) (storage.View, error) {
	for race := range maxRaces {
		w, err := next(v)
		if err != nil {
			return v, err
		}
		var ok bool
		if v, ok, err = e.Swap(ctx, w); ok || err != nil {
			return v, err
		}
		if v.Revision() == w.Expect { // a rival has locked the key, and is about to write
			time.Sleep(time.Millisecond << race)
		}
	}
	return v, fmt.Errorf("%w: the record keeps changing", storage.ErrNotSent)
}

// Swap is Store.Swap with resends. A write whose reply was lost is recognised by
// its revision, and then made again: to be visible, it need not be on a replica.
// The error wraps ErrNotSent only if no try was sent.
func (e *Engine) Swap(ctx context.Context, w storage.Write) (storage.View, bool, error) {
	ctx = e.StoreContext(ctx)
	for try, sent := 1, false; ; {
		v, ok, err := e.Store.Swap(ctx, w)
		switch revision := w.Record.Revision; {
		case err == nil && !ok && v.Revision() == revision && w.Expect != revision:
			w.Expect, w.Record.CreatedAt, sent = revision, v.Record.CreatedAt, true
			continue
		case err == nil:
			return v, ok, nil
		case !errors.Is(err, storage.ErrNotSent):
			sent = true
		case sent:
			err = fmt.Errorf("a write is in doubt, and then: %s", err.Error())
		}
		if try == swapTries || !sleep(ctx, time.Duration(try*try)*10*time.Millisecond) {
			return storage.View{}, false, err
		}
		try++
	}
}

// Get is Store.Get within the store's time limit.
func (e *Engine) Get(ctx context.Context, id storage.ID) (storage.View, error) {
	ctx = e.StoreContext(ctx)
	return e.Store.Get(ctx, id)
}

// Write returns the write that puts content over v, on this call's behalf.
func (c *Call) Write(v storage.View, owner int64, content record.Content, ttl time.Duration) storage.Write {
	r := storage.Record{Operation: c.op.Name, Hash: c.Hash.Stored(!content.State.Final()), Label: c.Label, Revision: Token(), Owner: owner}
	c.engine.Keys.Pack(c.ID, &r, content)
	if live := v.Live(); live != nil {
		r.CreatedAt = live.CreatedAt
	}
	return storage.Write{ID: c.ID, Expect: v.Revision(), Record: r, TTL: ttl, Resumable: c.Payload != nil}
}

// Unfinished is the content of a record with no answer yet. It carries the status
// and retention that Settle will need, and how the attempt ended, if it has.
func (c *Call) Unfinished(state storage.State, steps map[string]record.Step, cause error) record.Content {
	content := record.Content{State: state, Status: c.op.Status, Attempts: c.Attempts, Resumes: c.Resumes}
	content.Steps, content.Error = steps, ErrorText(cause)
	if c.Payload != nil {
		content.Request, content.Body, content.Trace = true, c.Payload, c.Trace
		content.Rerun, content.Reconcile = c.op.Policy.RerunFor > 0, c.op.Policy.Reconcile
	}
	if c.op.TTL != contract.DefaultTTL {
		content.TTL = c.op.TTL
	}
	return content
}

// ErrorText returns err in at most 300 bytes, to store. It keeps both ends: the
// start says what failed, and only the end tells a refused connection from a timeout.
func ErrorText(err error) string {
	const start, gap, end = 147, "...", 150
	if err == nil {
		return ""
	}
	text := err.Error()
	if len(text) > start+len(gap)+end {
		text = text[:start] + gap + text[len(text)-end:]
	}
	return strings.ToValidUTF8(text, "")
}

// Follow takes over what an earlier attempt has left in v, if there was one.
func (c *Call) Follow(v storage.View) (earlier record.Content, err error) {
	if r := v.Live(); r != nil {
		c.Hash.Continue(r.Hash)
		earlier, err = c.engine.Keys.Unpack(c.ID, r)
	}
	if c.Payload == nil && earlier.Request && err == nil {
		c.Payload = earlier.Body // another version of the service has promised to finish it
	}
	c.Attempts, c.Resumes, c.Trace = earlier.Attempts, earlier.Resumes, cmp.Or(earlier.Trace, c.Trace)
	return earlier, err
}

// Count adds an attempt that is about to start, or with -1 takes it back.
func (c *Call) Count(n int) {
	if c.Attempts += n; c.Unattended {
		c.Resumes += n
	}
}

// Token returns a revision or owner. A counter would not do: it would start
// again when a record is deleted, and match a stale writer's.
func Token() int64 { return 1 + rand.Int64N(math.MaxInt64) }

// sleep reports whether d passed before ctx was done.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
