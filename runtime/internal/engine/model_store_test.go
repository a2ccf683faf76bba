package engine_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/group"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A mishap is what happens to one call of the store.
type mishap string

const (
	callFails    mishap = "fails"
	replyLost    mishap = "loses its reply"
	arrivesLate  mishap = "fails, and arrives later"
	outageBefore mishap = "starts an outage"
	outageAfter  mishap = "is applied, and then an outage starts"
	stallBefore  mishap = "stalls the process"
	stallAfter   mishap = "is applied, and then the process stalls"
	crashBefore  mishap = "crashes the process"
	crashAfter   mishap = "is applied, and then the process crashes"
)

var mishaps = []mishap{callFails, replyLost, arrivesLate, outageBefore, outageAfter, stallBefore, stallAfter, crashBefore, crashAfter}

var errMishap = errors.New("injected")

// A node is one process's connection to the world's store.
type node struct {
	*world
	mu                      sync.Mutex
	downUntil, stalledUntil time.Time
	crashed                 bool
	groups                  *group.Queue[*groupCall] // nil unless it shares round trips
}

// alive waits for a stall to end.
func (n *node) alive() bool {
	n.mu.Lock()
	until := n.stalledUntil
	n.mu.Unlock()
	time.Sleep(time.Until(until))
	n.mu.Lock()
	defer n.mu.Unlock()
	return !n.crashed
}

// suffer starts m if it is the outage, stall or crash named, and reports whether
// the store can be reached.
func (n *node) suffer(m, outage, stall, crash mishap) bool {
	n.mu.Lock()
	switch until := time.Now().Add(2 * modelLease); m {
	case outage:
		n.downUntil = until
	case stall:
		n.stalledUntil = until
	case crash:
		n.crashed = true
	}
	up := !time.Now().Before(n.downUntil)
	n.mu.Unlock()
	return n.alive() && up
}

// exchange makes one call of the store. apply's results may be read only if it
// returns nil.
func (n *node) exchange(name string, apply func() error) error {
	m, latency := n.nextCall(name)
	time.Sleep(latency)
	if !n.suffer(m, outageBefore, stallBefore, crashBefore) || m == callFails {
		return errMishap
	}
	if m == arrivesLate {
		time.AfterFunc(latency*1000, func() { _ = apply() })
		return errMishap
	}
	err := apply()
	if !n.suffer(m, outageAfter, stallAfter, crashAfter) || m == replyLost {
		return errMishap
	}
	return err
}

type groupCall struct {
	name  string
	apply func() error
	err   error
}

// share is exchange through a group, whose members all suffer its mishap.
func (n *node) share(name string, apply func() error) error {
	if n.groups == nil {
		return n.exchange(name, apply)
	}
	for range 2 { // other keys' calls keep the senders busy
		go func() { _ = n.groups.Do(context.Background(), nil, func() { time.Sleep(2 * time.Millisecond) }) }()
	}
	time.Sleep(time.Nanosecond)
	c := &groupCall{name: name, apply: apply}
	err := n.groups.Do(context.Background(), c, func() { c.err = n.exchange(name, apply) })
	return errors.Join(err, c.err)
}

func (n *node) sendGroup(_ context.Context, calls []*groupCall) {
	if calls = slices.DeleteFunc(calls, func(c *groupCall) bool { return c == nil }); len(calls) == 0 {
		return
	}
	name := "a group:"
	for _, c := range calls {
		name += " " + c.name
	}
	err := n.exchange(name, func() (faults error) {
		for _, c := range calls {
			faults = errors.Join(faults, c.apply())
		}
		return faults
	})
	for _, c := range calls {
		c.err = err
	}
}

// ask is share for a call with a result.
func ask[T any](n *node, name string, apply func() (T, error)) (zero T, err error) {
	var result T
	if err := n.share(name, func() (err error) { result, err = apply(); return err }); err != nil {
		return zero, err
	}
	return result, nil
}

func (n *node) Get(ctx context.Context, id idempotent.ID) (idempotent.View, error) {
	return ask(n, "Get", func() (idempotent.View, error) { return n.store.Get(ctx, id) })
}

func (n *node) Swap(ctx context.Context, w idempotent.Write) (idempotent.View, bool, error) {
	type swapped struct {
		view idempotent.View
		ok   bool
	}
	s, err := ask(n, "Swap to "+string(w.Record.State), func() (s swapped, err error) {
		s.view, s.ok, err = n.store.Swap(ctx, w)
		return s, err
	})
	return s.view, s.ok, err
}

func (n *node) Renew(ctx context.Context, id idempotent.ID, owner int64, lease time.Duration) (bool, error) {
	return ask(n, "Renew", func() (bool, error) { return n.store.Renew(ctx, id, owner, lease) })
}

func (n *node) Sweep(ctx context.Context, limit int) (int, error) {
	return ask(n, "Sweep", func() (int, error) { return n.store.Sweep(ctx, limit) })
}

// Due counts as a call only if there is something to find, or idle looks would be most of them.
func (n *node) Due(ctx context.Context, q storage.DueQuery) ([]storage.Due, error) {
	if v, _ := n.store.Get(ctx, idempotent.ID{Scope: "*", Key: "k"}); v.Live() == nil || v.Now.Before(v.Record.ExpiresAt) {
		return nil, nil
	}
	return ask(n, "Due", func() ([]storage.Due, error) { return n.store.Due(ctx, q) })
}

func (n *node) Queued(ctx context.Context, operations []string, limit int) (int, error) {
	return ask(n, "Queued", func() (int, error) { return n.store.Queued(ctx, operations, limit) })
}

// A modelTx holds its effects back until it commits.
type modelTx struct {
	*node
	inner   idempotent.Tx[struct{}]
	pending []modelEffect
	ended   sync.Once
}

// open ends the transaction after its timeout, as a database does when its client is gone.
func (n *node) open(inner idempotent.Tx[struct{}], o idempotent.TxOptions) *modelTx {
	tx := &modelTx{node: n, inner: inner}
	time.AfterFunc(o.Timeout+modelLease/2, func() { _ = tx.end(nil, false) })
	return tx
}

func (tx *modelTx) end(w *idempotent.Write, commit bool) error {
	err := errors.New("the transaction is over")
	tx.ended.Do(func() {
		if err = tx.inner.Commit(context.Background(), w); err == nil && commit {
			tx.happen(tx.pending...)
		}
	})
	return err
}

func (n *node) Claim(ctx context.Context, claim idempotent.Write, o idempotent.TxOptions) (idempotent.Tx[*modelTx], idempotent.View, error) {
	type claimed struct {
		tx   idempotent.Tx[*modelTx]
		view idempotent.View
	}
	c, err := ask(n, "Claim", func() (claimed, error) {
		inner, view, err := n.store.Claim(ctx, claim, o)
		if inner == nil {
			return claimed{nil, view}, err
		}
		return claimed{n.open(inner, o), view}, nil
	})
	return c.tx, c.view, err
}

func (n *node) Begin(ctx context.Context, scope string, o idempotent.TxOptions) (idempotent.Tx[*modelTx], error) {
	return ask(n, "Begin", func() (idempotent.Tx[*modelTx], error) {
		inner, err := n.store.Begin(ctx, scope, o)
		return n.open(inner, o), err
	})
}

func (tx *modelTx) Handle() *modelTx { return tx }

func (tx *modelTx) Commit(_ context.Context, w *idempotent.Write) error {
	return tx.exchange("Commit", func() error { return tx.end(w, true) })
}

func (tx *modelTx) Rollback(context.Context) error {
	return tx.exchange("Rollback", func() error { return tx.end(nil, false) })
}
