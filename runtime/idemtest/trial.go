package idemtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

const maxTries, patience = 6, contract.DefaultTimeout

// A rig is what the trials of one test share.
type rig struct {
	store  storage.Store
	start  func(*process) (Service, error)
	totals func() (Effects, error)
	over   chan struct{}                 // closed to end the calls that have crashed
	ended  []func(context.Context) error // the Shutdown of each instance that has
}

// close waits a little for the deferred code of crashed calls, which could disturb the next test.
func (r *rig) close() {
	close(r.over)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, shutdown := range r.ended {
		_ = shutdown(ctx) // it has nothing that could be saved
	}
}

// A trial is the life of one key.
type trial struct {
	*rig
	name            string
	crashAt, copies int // the number of a point, from 1; how many requests to send at once

	answers               []answer
	last                  answer
	outcome               storage.Record
	effects, beforeReplay Effects
	finished, held        bool

	changed *sync.Cond // its lock guards the rest
	points  []string   // that the first instance has passed
	own     storage.ID // the first to be claimed; others are those of nested calls
	records map[storage.ID]entry
}

// play sends a new key to one instance after another, until its final answer is replayed or it is held.
func (r *rig) play(tr *trial) error {
	tr.rig, tr.changed, tr.records = r, sync.NewCond(new(sync.Mutex)), map[storage.ID]entry{}
	totals, err := r.totals()
	before, key := maps.Clone(totals), record.DownstreamKey(storage.ID{}, rand.Text(), nil, "") // the key is a UUID
	for try := 0; try < maxTries && err == nil && !tr.finished && !tr.held; try++ {
		earlier := tr.latest()
		if err := tr.try(key, try == 0); err != nil {
			return err
		}
		totals, err = r.totals()
		now := tr.latest()
		// The key is held if a client's retry has made no attempt, or was told so.
		refused := now.Record.Revision == earlier.Record.Revision || strings.Contains(tr.last.text, contract.OutcomeUnknown.Detail)
		tr.outcome, tr.beforeReplay, tr.effects = now.Record, tr.effects, totals.minus(before)
		tr.finished, tr.held = earlier.Record.State.Final(), try > 0 && now.is(storage.StateProcessing, storage.StateUnknown) && !earlier.isResumable() && refused
		if tr.crashAt+tr.copies == 0 && !now.Record.State.Final() {
			break // a clean run takes one attempt
		}
	}
	return err
}

// try starts an instance, or two for copies, and stops it when it has crashed or done what it can.
func (tr *trial) try(key string, isFirst bool) (err error) {
	instances, copies := []*process{{trial: tr, isFirst: isFirst}}, 1
	if isFirst && tr.copies > 0 {
		instances, copies = append(instances, &process{trial: tr}), tr.copies
	} else if tr.latest().isResumable() {
		copies = 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, p := range instances {
		if p.service, err = tr.start(p); err != nil {
			return fmt.Errorf("starting the service: %w", err)
		}
		defer func() { err = cmp.Or(err, p.stop(ctx)) }()
	}
	var answers []answer
	for i := range copies {
		go func() {
			var a answer // Send does not return after a crash
			defer tr.update(func() { answers = append(answers, a) })
			a = readAnswer(instances[i%len(instances)].service.Send(key))
		}()
	}
	context.AfterFunc(ctx, func() { tr.update(func() {}) })
	tr.update(func() {
		for ctx.Err() == nil && !instances[0].dead.Load() && (len(answers) < copies || slices.ContainsFunc(slices.Collect(maps.Values(tr.records)), entry.isBusy)) {
			tr.changed.Wait()
		}
		if len(answers) > 0 && !instances[0].dead.Load() {
			tr.answers, tr.last = append(tr.answers, answers...), answers[len(answers)-1]
		}
	})
	if ctx.Err() != nil {
		return tr.fault("leaves the request stuck for "+patience.String(), "", "Look for a write through the pool that waits for the call's transaction, a lock that the crashed call holds, and WithWorkers(0).")
	}
	return nil
}

func (tr *trial) update(change func()) {
	tr.changed.L.Lock()
	defer tr.changed.L.Unlock()
	change()
	tr.changed.Broadcast()
}

// An entry is the last write to a record. A trial sees all writes, and so need not poll the store.
type entry struct {
	storage.Write
	by, takenBy *process // takenBy has found it due
	newOwner    bool     // the write starts an attempt, or accepts a request
}

func (tr *trial) latest() (e entry) {
	tr.update(func() { e = tr.records[tr.own] })
	return e
}

func (e entry) is(states ...storage.State) bool { return slices.Contains(states, e.Record.State) }

// isResumable reports whether it is for the background to finish the request.
func (e entry) isResumable() bool {
	return e.Resumable && e.TTL < storage.Forever && e.is(storage.StateQueued, storage.StateProcessing, storage.StateUnknown)
}

// isDue takes any lease or back-off to end with the instance that has set it.
func (e entry) isDue() bool { return e.isResumable() && (e.by.dead.Load() || e.TTL == 0) }

// isBusy reports whether an attempt is under way, or about to be.
func (e entry) isBusy() bool {
	return e.isDue() || (e.is(storage.StateProcessing) || e.is(storage.StateQueued) && e.newOwner) && !e.by.dead.Load()
}

// describe names the point of a write. The names of sealed steps cannot be read.
func (e entry) describe(w *storage.Write, commits bool) string {
	before, _ := record.Peek(&e.Record)
	after, _ := record.Peek(&w.Record)
	maps.DeleteFunc(after.Steps, func(name string, _ record.Step) bool { return before.Steps[name].Value != nil })
	switch state := w.Record.State; {
	case state == storage.StateQueued:
		return "the request is queued"
	case state != storage.StateProcessing && commits:
		return "the commit"
	case state != storage.StateProcessing:
		return "the answer is saved"
	case e.Record.Owner != w.Record.Owner:
		return "the claim"
	}
	for name := range after.Steps {
		return fmt.Sprintf("step %q is saved", name)
	}
	return "a step is saved"
}
