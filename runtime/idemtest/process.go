package idemtest

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// A process is the store as one instance of the service sees it. It has none of the optional
// interfaces that join or skip exchanges, so each write is a call of its own.
type process struct {
	*trial
	service   Service
	isFirst   bool                          // of its trial, and so the one that may crash
	dead      atomic.Bool                   // set with the trial's lock held
	rollbacks []func(context.Context) error // guarded by that lock
}

// write has a point before do, and one after. do reports whether w is now stored.
func (p *process) write(w *storage.Write, commits bool, do func() bool) {
	var what string
	p.pass(func() string {
		p.own = cmp.Or(p.own, w.ID)
		if what = p.records[w.ID].describe(w, commits); w.ID != p.own {
			what += " (in a nested call of " + w.Record.Operation + ")"
		}
		return "before " + what
	})
	stored := do()
	p.pass(func() string {
		// The writes of two instances may get here out of order.
		if earlier := p.records[w.ID].Record; stored && !earlier.State.Final() {
			p.records[w.ID] = entry{Write: *w, by: p, newOwner: earlier.Owner != w.Record.Owner}
		}
		return "after " + what
	})
}

// pass calls reach with the lock held, and crashes if the point that it names is the trial's. It
// does not return in a dead process: an error would let the method clean up, which a crash does not.
func (p *process) pass(reach func() string) {
	p.update(func() {
		if point := reach(); p.isFirst && !p.dead.Load() {
			p.points = append(p.points, point)
			p.dead.Store(len(p.points) == p.crashAt)
		}
	})
	if p.dead.Load() {
		<-p.over
		runtime.Goexit()
	}
}

// stop waits for the instance's work, unless it has crashed, and ends its transactions.
func (p *process) stop(ctx context.Context) (err error) {
	if shutdown := p.service.Shutdown; shutdown != nil && p.dead.Load() {
		p.ended = append(p.ended, shutdown)
	} else if shutdown != nil {
		err = shutdown(ctx)
	}
	p.update(func() { p.dead.Store(true) })
	for _, rollback := range p.rollbacks { // a dead process adds none
		_ = rollback(ctx) // a failed rollback commits nothing either
	}
	return err
}

// withLease makes a lease or a back-off end when its process does, and a lease no sooner.
func (p *process) withLease(id storage.ID, v storage.View) storage.View {
	p.update(func() {
		if e := p.records[id]; v.Record != nil && e.Record.Revision == v.Revision() && (e.is(storage.StateProcessing) || e.isDue()) {
			v.Record = new(*v.Record)
			if v.Record.ExpiresAt = v.Now; !e.by.dead.Load() && !e.isDue() {
				v.Record.ExpiresAt = v.Now.Add(patience)
			}
		}
	})
	return v
}

func (p *process) Get(ctx context.Context, id storage.ID) (storage.View, error) {
	v, err := p.store.Get(ctx, id)
	return p.withLease(id, v), err
}

func (p *process) Swap(ctx context.Context, w storage.Write) (v storage.View, ok bool, err error) {
	p.write(&w, false, func() bool {
		v, ok, err = p.store.Swap(ctx, w)
		return ok && err == nil
	})
	return p.withLease(w.ID, v), ok, err
}

func (*process) Renew(context.Context, storage.ID, int64, time.Duration) (bool, error) {
	return true, nil
}

func (*process) Sweep(context.Context, int) (int, error)            { return 0, nil }
func (*process) Queued(context.Context, []string, int) (int, error) { return 0, nil }

// Due gives only the trial's records, so that no other request's effects are counted.
func (p *process) Due(ctx context.Context, q storage.DueQuery) (due []storage.Due, err error) {
	p.update(func() {
		for id, e := range p.records {
			if !p.dead.Load() && e.isDue() && (e.takenBy == nil || e.takenBy.dead.Load()) && len(due) < q.Limit && slices.Contains(q.Operations, e.Record.Operation) {
				e.takenBy = p
				p.records[id], due = e, append(due, storage.Due{ID: id})
			}
		}
	})
	for i := range due {
		if due[i].View, err = p.Get(ctx, due[i].ID); err != nil {
			return nil, err
		}
	}
	return due, nil
}

// A txProcess is a [process] on a store with transactions.
type txProcess[TX any] struct {
	*process
	inner storage.TxStore[TX]
}

func (p txProcess[TX]) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (t storage.Tx[TX], v storage.View, err error) {
	p.write(&claim, false, func() bool {
		t, v, err = p.inner.Claim(ctx, claim, o)
		t, err = p.wrap(t, err)
		return false // a rollback takes the claim with it
	})
	return t, p.withLease(claim.ID, v), err
}

func (p txProcess[TX]) Begin(ctx context.Context, scope string, o storage.TxOptions) (storage.Tx[TX], error) {
	return p.wrap(p.inner.Begin(ctx, scope, o))
}

func (p txProcess[TX]) wrap(inner storage.Tx[TX], err error) (storage.Tx[TX], error) {
	if inner == nil || err != nil {
		return nil, err
	}
	t := &tx[TX]{Tx: inner, process: p.process}
	p.update(func() {
		if p.dead.Load() {
			_ = t.Rollback(context.Background())
		} else {
			p.rollbacks = append(p.rollbacks, t.Rollback)
		}
	})
	if pooled, ok := inner.(storage.PooledTx); ok {
		return pooledTx[TX]{t, pooled}, nil
	}
	return t, nil
}

// A tx is ended by its call, or else when its process stops.
type tx[TX any] struct {
	storage.Tx[TX]
	process *process
	end     sync.Once
}

type pooledTx[TX any] struct {
	*tx[TX]
	storage.PooledTx
}

func (t *tx[TX]) Commit(ctx context.Context, w *storage.Write) (err error) {
	t.process.write(cmp.Or(w, new(storage.Write)), true, func() (stored bool) {
		t.end.Do(func() { err, stored = t.Tx.Commit(ctx, w), w != nil })
		return stored && err == nil
	})
	return err
}

func (t *tx[TX]) Rollback(ctx context.Context) (err error) {
	t.end.Do(func() { err = t.Tx.Rollback(ctx) })
	return err
}
