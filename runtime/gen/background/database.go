package background

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// A database has workers and a backlog of its own. Most stores are one.
type database struct {
	*runner
	store storage.ResumeStore
	fair  storage.FairStore // nil if work can only be taken in the order in which it is due

	wake    chan struct{}
	busy    atomic.Int64
	more    atomic.Bool // the last look may have left work that is due
	taken   sync.Map    // the revisions that workers have
	line    line
	backlog backlog
}

func (r *runner) newDatabase(store storage.ResumeStore) *database {
	d := &database{runner: r, store: store, wake: make(chan struct{}, 1)}
	d.fair, _ = store.(storage.FairStore)
	return d
}

func (d *database) hurry() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// look takes as much work as there are free workers.
func (d *database) look() error {
	e, free := d.engine, d.config.Workers-int(d.busy.Load())
	if free <= 0 {
		return nil
	}
	planErr := d.plan()
	ctx, cancel := context.WithTimeout(e.Closing(), e.StoreTimeout)
	defer cancel()
	named := d.line.next(free)
	err, more := d.takeNamed(ctx, named), true
	if limit := free - len(named); limit > 0 && err == nil {
		var found []storage.Due
		found, err = d.store.Due(ctx, storage.DueQuery{Operations: d.names, Limit: limit, Reserve: e.Reserve()})
		more = len(found) == limit
		for _, due := range found {
			d.start(due)
		}
	}
	if d.more.Store(more && err == nil); d.more.Load() && int(d.busy.Load()) < d.config.Workers {
		d.hurry()
	}
	return cmp.Or(err, planErr)
}

// plan arranges the line, if there is more work than there are workers.
func (d *database) plan() error {
	if !d.more.Load() || d.fair == nil {
		d.line.plan = nil
		return nil
	} else if time.Now().Before(d.line.until) {
		return nil
	}
	ctx, cancel := context.WithTimeout(d.engine.Closing(), d.engine.StoreTimeout)
	defer cancel()
	waiting, until, err := d.waiting(ctx, d.names)
	if d.line.until = until; err == nil {
		d.line.arrange(waiting, d.engine.Pace()/4)
	}
	return err
}

// waiting also says how long to keep the list: a pace, or longer if it was slow to read.
func (d *database) waiting(ctx context.Context, operations []string) ([]storage.Waiting, time.Time, error) {
	const atLeast, mostPaces = 20_000, 10
	start, pace := time.Now(), d.engine.Pace()
	waiting, err := d.fair.Waiting(ctx, operations, max(2*min(d.config.MaxBacklog, math.MaxInt32/2), atLeast))
	return waiting, time.Now().Add(min(max(pace, 5*time.Since(start)), mostPaces*pace)), err
}

// takeNamed reserves nothing. If two instances take one record, only one's claim is accepted.
func (d *database) takeNamed(ctx context.Context, ids []storage.ID) error {
	views, faults := make([]storage.View, len(ids)), make([]error, len(ids))
	var wg sync.WaitGroup
	for i, id := range ids {
		wg.Go(func() { views[i], faults[i] = d.engine.Store.Get(ctx, id) })
	}
	wg.Wait()
	for i, v := range views {
		state := v.State()
		if faults[i] == nil && (state == storage.StateQueued || state == storage.StateUnknown) && !v.Now.Before(v.Record.ExpiresAt) && d.methods[v.Record.Operation] != nil {
			d.start(storage.Due{ID: ids[i], View: v})
		}
	}
	return cmp.Or(faults...)
}

// start gives a record to a worker, unless one has it.
func (d *database) start(due storage.Due) {
	e, revision := d.engine, due.View.Revision()
	if _, taken := d.taken.LoadOrStore(revision, nil); taken {
		return
	}
	d.line.served(due.ID.Scope)
	d.busy.Add(1)
	e.Go(func() {
		// A method that hangs must not take a worker for good.
		done := sync.OnceFunc(func() {
			d.taken.Delete(revision)
			if d.busy.Add(-1); d.more.Load() {
				d.hurry()
			}
		})
		defer done()
		m := d.methods[due.View.Record.Operation]
		defer time.AfterFunc(m.Timeout+2*e.StoreTimeout, done).Stop()
		if err := d.resume(m, due); err != nil && e.Closing().Err() == nil {
			e.Log(e.Closing(), slog.LevelWarn, "a stored request could not be resumed now", m.Name, due.ID.Key, err)
		}
	})
}
