package batch

import (
	"errors"
	"slices"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

const (
	// maxShared is the most calls in one transaction. Each takes a lock, and PostgreSQL
	// has room for 64 of those for each connection.
	maxShared = 64
	// shareFor is how long a transaction takes on more calls, while it keeps its locks.
	shareFor = 250 * time.Millisecond
)

// doAll is [engine.Engine.Do] for each of items, which are of one operation, in order.
// Neighbours share a transaction, with no savepoints: those would double the round trips.
// So when one fails, those before it run again without it, and then it runs alone.
func (b *batch) doAll(items []*item) {
	for limit := maxShared; len(items) > 0; {
		part, start := items[:1], time.Now()
		for len(part) < min(limit, len(items)) && b.joins(part[0], items[len(part)]) {
			part = items[:len(part)+1]
		}
		n, failed := b.share(part)
		if failed || n < len(part) {
			limit = max(n, 1)
		} else {
			limit = min(2*limit, maxShared)
		}
		if failed {
			b.share(part[:n])
			n++
		}
		n = max(n, 1)
		for _, item := range part[:n] {
			b.conclude(item, start)
			start = time.Now()
		}
		items = items[n:]
	}
}

// joins reports whether next may be in the part that starts with first. In order, nothing
// may run before it is known whether a refusal in front of it is final.
func (b *batch) joins(first, next *item) bool {
	if !next.admitted {
		return !b.inOrder
	}
	return first.admitted && next.request.ID.Scope == first.request.ID.Scope
}

// A member is an item whose key a shared transaction claims.
type member struct {
	*engine.Transaction
	*item
	index  int // among the items
	held   bool
	write  storage.Write  // its part of the commit
	ending *engine.Ending // nil until it has run
	unused bool
}

// share runs the first n of items in one transaction, or finds that the one after those
// fails. An item that it does not mark as done is left to be run alone.
func (b *batch) share(items []*item) (n int, failed bool) {
	e := b.engine
	for _, it := range items {
		b.skipIfSilent(it)
	}
	if b.inOrder { // an earlier transaction may have found a refusal
		if i := slices.IndexFunc(items, func(it *item) bool { return it.done && it.reply.Refusal != nil }); i >= 0 {
			items = items[:i+1]
		}
	}
	members := membersOf(e, items)
	if len(members) < 2 {
		return len(items), false
	}
	claims := make([]storage.Write, len(members))
	for i, m := range members {
		claims[i] = *m.Claim
	}
	lead := &engine.Transaction{Call: members[0].Call}
	views, done, err := lead.ClaimAll(claims, shareFor)
	defer func() {
		lead.Close()
		for _, m := range members {
			m.Leave() // before any hook, which may call with a neighbour's key
		}
		for _, m := range members {
			m.Finish()
		}
		done()
	}()
	if !answerTaken(members, views, err) || !lead.IsOpen() {
		return len(items), false
	}
	n, failed = b.runMembers(lead, members, len(items))
	var writes []storage.Write
	for _, m := range members {
		if m.held {
			writes = append(writes, m.write)
		}
	}
	if err := lead.End(!failed, writes...); errors.Is(err, storage.ErrTxEnded) {
		holdMembers(e, members, err)
		return len(items), false
	} else if !failed {
		answerMembers(e, members, err)
	}
	return n, failed
}

// membersOf returns the items that can share a transaction.
func membersOf(e *engine.Engine, items []*item) (members []*member) {
	claimed := make(map[storage.ID]bool, len(items))
	for i, item := range items {
		if item.done || claimed[item.request.ID] {
			continue
		} else if item.work.restore == nil {
			return nil
		}
		t := e.NewTransaction(item.ctx, item.request)
		if claimed[item.request.ID] = true; t == nil {
			return nil
		}
		members = append(members, &member{Transaction: t, item: item, index: i})
	}
	return members
}

// answerTaken answers the members whose keys are taken, and reports whether the rest can run.
func answerTaken(members []*member, views []storage.View, err error) (runs bool) {
	runs = true
	for i, m := range members {
		switch {
		case err != nil:
			m.reply, m.done = engine.Unavailable(err), true
		case !views[i].Free():
			m.reply = m.Call.Answer(views[i])
			m.done = m.reply.Refusal != contract.InProgress // which it may wait out
		default:
			m.held, m.write = true, m.Call.Write(views[i], 0, record.Content{State: storage.StateRetryable}, 0)
			runs = runs && views[i].Live() == nil // or else to leave it unused would erase a record
		}
	}
	return runs
}

// runMembers stops at a member that fails, or for which there is no time, and returns its index.
func (b *batch) runMembers(lead *engine.Transaction, members []*member, all int) (n int, failed bool) {
	start := time.Now()
	for _, m := range members {
		if !m.held && b.inOrder && m.reply.Stored == nil {
			return m.index, false
		} else if !m.held {
			continue
		}
		if time.Since(start) > shareFor || !m.Join(lead) {
			return m.index, false
		}
		e, unused := m.Perform()
		if m.ending, m.unused = &e, unused; !machine.Commits(e.End, e.KeepWrites) {
			return m.index, true
		}
		expect := m.write.Expect
		m.write = m.Call.Write(storage.View{}, 0, e.Content, m.Call.Op().TTL)
		m.write.Expect = expect
	}
	return all, false
}

// answerMembers is given the error of the commit, which stored all the records or none.
func answerMembers(e *engine.Engine, members []*member, err error) {
	var first *member
	for _, m := range members {
		if m.ending == nil {
			continue
		}
		if first != nil {
			if m.Committed = first.Committed; !m.Committed {
				m.reply = first.reply
			}
		} else if first, m.Committed = m, err == nil; err != nil {
			if v, getErr := e.Get(m.Call.Context(), m.Call.ID); getErr == nil && !v.Locked && v.Revision() != m.write.Record.Revision {
				return
			}
			if m.reply = m.Resolve(*m.ending, m.write, err); !m.Committed {
				m.reply = engine.Unavailable(err)
			}
		}
		if m.done = true; m.Committed {
			m.reply = m.ending.Reply()
			m.reply.TxUnused = m.unused
		}
	}
}

// holdMembers is for a transaction that a method has committed, perhaps with every claim.
func holdMembers(e *engine.Engine, members []*member, cause error) {
	for _, m := range members {
		if m.ending != nil {
			m.reply, m.done = m.Call.HoldEnded(m.Claim.Record.Owner, cause), true
		} else if m.held {
			m.write.Expect = m.Claim.Record.Revision
			_, _, _ = e.Swap(m.Call.Context(), m.write) // or else it becomes unknown too
		}
	}
}
