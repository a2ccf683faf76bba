package group

import (
	"bytes"
	"context"
	"sync/atomic"

	"github.com/idemgen/idemgen/runtime/storage"
)

// Records is what a SQL store does for a [Front].
type Records interface {
	// Read returns the records that ids have, with no look at the locks.
	Read(ctx context.Context, ids []storage.ID) (map[storage.ID]storage.View, error)
	// Write is [storage.Store.Swap] for one caller.
	Write(ctx context.Context, w storage.Write) (storage.View, bool, error)
	// WriteAll takes a connection, and then makes one commit of what depart returns: all
	// inserts, or all updates. It returns the records that it stored, by revision. If the
	// database undid the statement, perhaps for one member's fault, there are none.
	WriteAll(ctx context.Context, updates bool, depart func() []storage.Write) (map[int64]storage.View, error)
}

// A Front groups the reads and writes of one database. What a group could not do for
// a member, that member does alone.
type Front struct {
	records Records
	shares  bool

	reads Queue[*read]
	// Updates have their own queue, because they may take a spare connection and claims may not.
	inserts, updates Queue[*write]
}

// NewFront returns a front that makes groups only if shares is set.
func NewFront(records Records, shares bool) *Front {
	f := &Front{records: records, shares: shares}
	f.reads.Send, f.inserts.Send, f.updates.Send = f.readAll, f.writeAll, f.writeAll
	return f
}

type read struct {
	id   storage.ID
	view storage.View
	done bool
}

// Read reads a record, with no look at its lock.
func (f *Front) Read(ctx context.Context, id storage.ID) (view storage.View, err error) {
	r := &read{id: id}
	alone := func() {
		var found map[storage.ID]storage.View
		found, err = f.records.Read(ctx, []storage.ID{id})
		r.view, r.done = found[id], true
	}
	if f.shares {
		if left := f.reads.Do(ctx, r, alone); left != nil {
			return view, left
		}
	}
	if !r.done {
		alone()
	}
	return r.view, err
}

func (f *Front) readAll(ctx context.Context, reads []*read) {
	ids := make([]storage.ID, len(reads))
	for i, r := range reads {
		ids[i] = r.id
	}
	found, err := f.records.Read(ctx, ids)
	if err != nil {
		return
	}
	given := make(map[storage.ID]bool, len(found))
	for _, r := range reads {
		if r.view = found[r.id]; r.view.Record != nil && given[r.id] { // two callers must not share its memory
			own := *r.view.Record
			own.Hash, own.Body, own.Detail = bytes.Clone(own.Hash), bytes.Clone(own.Body), bytes.Clone(own.Detail)
			r.view.Record = &own
		}
		r.done, given[r.id] = true, true
	}
}

// A write that has neither a record nor an error was not applied.
type write struct {
	storage.Write
	view storage.View
	err  error
	// decided is set by the group as it sends the write, or by the caller as it leaves.
	decided atomic.Bool
}

// Swap implements [storage.Store]. w goes alone unless mayShare is set.
func (f *Front) Swap(ctx context.Context, w storage.Write, mayShare bool) (view storage.View, ok bool, err error) {
	queue := &f.updates
	if w.Expect == 0 {
		queue = &f.inserts
	}
	if !f.shares || !mayShare || !IsSmall(w) {
		return f.records.Write(ctx, w)
	}
	member, alone := &write{Write: w}, false
	switch left := queue.Do(ctx, member, func() { alone = true; view, ok, err = f.records.Write(ctx, w) }); {
	case left != nil && !member.decided.Swap(true):
		return view, false, storage.NotSent(left)
	case left != nil:
		return view, false, left
	case alone:
		return view, ok, err
	case member.err != nil || member.view.Record != nil:
		return member.view, member.err == nil, member.err
	}
	if view, err = f.Read(ctx, w.ID); err != nil || view.Revision() != w.Expect && !view.Vacant() {
		return view, false, storage.NotSent(err)
	}
	return f.records.Write(ctx, w)
}

// IsSmall reports whether w may share a statement with other writes.
func IsSmall(w storage.Write) bool { return len(w.Record.Body)+len(w.Record.Detail) <= MaxBytes }

func (f *Front) writeAll(ctx context.Context, members []*write) {
	going, departed := members, false
	stored, err := f.records.WriteAll(ctx, members[0].Expect != 0, func() (ws []storage.Write) {
		// Nobody would finish the claim of a caller who left during the wait for the pool,
		// and a statement tells its members apart by their revisions.
		taken := make(map[int64]bool, len(members))
		going, departed = nil, true
		for _, m := range members {
			if !m.decided.Swap(true) && !taken[m.Record.Revision] {
				taken[m.Record.Revision] = true
				going, ws = append(going, m), append(ws, m.Write)
			}
		}
		return ws
	})
	if !departed {
		err = storage.NotSent(err)
	}
	for _, m := range going {
		m.view, m.err = stored[m.Record.Revision], err
	}
}
