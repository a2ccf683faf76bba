package engine

import (
	"context"
	"errors"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

const (
	// MaxShared is the most calls in one transaction. Each takes a lock, and PostgreSQL
	// has room for 64 of those for each connection.
	MaxShared = 64
	// shareFor is how long a transaction takes on more calls, while it keeps its locks.
	shareFor = 250 * time.Millisecond
)

// An Item is one request of [Engine.DoAll].
type Item struct {
	Context context.Context
	Request Request
	Reply   Reply

	done bool
}

// DoAll is [Engine.Do] for each of items, which are of one operation, in order.
// Neighbours share a transaction, with no savepoints: those would double the round trips.
// So when one fails, those before it run again without it, and then it runs alone.
func (e *Engine) DoAll(items []*Item) {
	for limit := MaxShared; len(items) > 0; {
		part := items[:1]
		for len(part) < min(limit, len(items)) && items[len(part)].Request.ID.Scope == part[0].Request.ID.Scope {
			part = items[:len(part)+1]
		}
		n, failed := e.share(part)
		if failed || n < len(part) {
			limit = max(n, 1)
		} else {
			limit = min(2*limit, MaxShared)
		}
		if failed {
			e.share(part[:n])
			n++
		}
		n = max(n, 1)
		for _, item := range part[:n] {
			if !item.done {
				item.Reply = e.Do(item.Context, item.Request)
			}
		}
		items = items[n:]
	}
}

// A member is an item whose key a shared transaction claims.
type member struct {
	transaction
	item   *Item
	index  int // among the items
	held   bool
	write  storage.Write // its part of the commit
	ending *Ending       // nil until it has run
	unused bool
}

// share runs the first n of items in one transaction, or finds that the one after those
// fails. An item that it does not mark as done is left to be run alone.
func (e *Engine) share(items []*Item) (n int, failed bool) {
	members := e.members(items)
	if len(members) < 2 || !e.enter(nil) {
		return len(items), false
	}
	defer e.running.Done()
	lead := &transaction{call: members[0].call}
	defer func() {
		lead.close()
		for _, m := range members {
			e.inFlight.ended(m.call) // before any hook, which may call with a neighbour's key
		}
		for _, m := range members {
			m.runHooks(&m.call.detached)
			m.call.over.Store(true)
		}
		lead.call.turn.leave()
	}()
	if !lead.claimAll(members) {
		return len(items), false
	}
	defer time.AfterFunc(lead.call.op.Timeout+shareFor+overtime, lead.call.turn.leave).Stop()
	n, failed = runMembers(lead, members, len(items))
	for _, m := range members {
		if m.held {
			lead.writes = append(lead.writes, m.write)
		}
	}
	if err := lead.end(!failed, nil); errors.Is(err, storage.ErrTxEnded) {
		holdMembers(members, err)
		return len(items), false
	} else if !failed {
		answerMembers(members, err)
	}
	return n, failed
}

// members returns the items that can share a transaction.
func (e *Engine) members(items []*Item) (members []*member) {
	claimed := make(map[storage.ID]bool, len(items))
	for i, item := range items {
		if item.done || claimed[item.Request.ID] {
			continue
		}
		c := e.newCall(item.Context, item.Request)
		if !c.Repeatable || c.parent != nil || c.caller.Err() != nil || !c.op.Transactions.claimsAll() {
			return nil
		}
		m := &member{item: item, index: i}
		m.call, m.claim, claimed[c.ID] = c, c.txClaim(), true
		members = append(members, m)
	}
	return members
}

// claimAll answers the members whose keys are taken, and reports whether the rest can run.
func (t *transaction) claimAll(members []*member) bool {
	claims := make([]storage.Write, len(members))
	for i, m := range members {
		claims[i] = *m.claim
	}
	var views []storage.View
	c, options := t.call, t.options()
	options.Timeout += shareFor
	err := c.takeTurn()
	if err == nil {
		err = t.start(c.caller, c.rank(), func(ctx context.Context) (tx Tx, err error) {
			tx, views, err = c.op.Transactions.claimAll(ctx, claims, options)
			return tx, err
		})
	}
	runs := t.tx != nil
	for i, m := range members {
		switch {
		case err != nil:
			m.item.Reply, m.item.done = unavailable(err), true
		case !views[i].Free():
			m.item.Reply = m.call.answer(views[i])
			m.item.done = m.item.Reply.Refusal != contract.InProgress // which it may wait out
		default:
			m.held, m.write = true, m.call.write(views[i], 0, record.Content{State: storage.StateRetryable}, 0)
			runs = runs && views[i].Live() == nil // or else to leave it unused would erase a record
		}
	}
	return runs
}

// runMembers stops at a member that fails, or for which there is no time, and returns its index.
func runMembers(lead *transaction, members []*member, all int) (n int, failed bool) {
	start := time.Now()
	for _, m := range members {
		c := m.call
		if !m.held {
			continue
		}
		if time.Since(start) > shareFor || c.caller.Err() != nil || !c.engine.inFlight.startTx(c, m.claim.TTL) {
			return m.index, false
		}
		m.tx, m.lead = lead.tx, lead
		e, unused := m.perform(&c.detached)
		if m.ending, m.unused = &e, unused; !machine.Commits(e.End, e.KeepWrites) {
			return m.index, true
		}
		expect := m.write.Expect
		m.write = c.write(storage.View{}, 0, e.Content, c.op.TTL)
		m.write.Expect = expect
	}
	return all, false
}

// answerMembers is given the error of the commit, which stored all the records or none.
func answerMembers(members []*member, err error) {
	var first *member
	for _, m := range members {
		if m.ending == nil {
			continue
		}
		c := m.call
		if first != nil {
			if m.committed = first.committed; !m.committed {
				m.item.Reply = first.item.Reply
			}
		} else if first, m.committed = m, err == nil; err != nil {
			if v, getErr := c.engine.get(&c.detached, c.ID); getErr == nil && !v.Locked && v.Revision() != m.write.Record.Revision {
				return
			}
			if m.item.Reply = m.resolve(&c.detached, *m.ending, m.write, err); !m.committed {
				m.item.Reply = unavailable(err)
			}
		}
		if m.item.done = true; m.committed {
			m.item.Reply = m.ending.reply()
			m.item.Reply.TxUnused = m.unused
		}
	}
}

// holdMembers is for a transaction that a method has committed, perhaps with every claim.
func holdMembers(members []*member, cause error) {
	for _, m := range members {
		c, owner := m.call, m.claim.Record.Owner
		if m.ending != nil {
			m.item.Reply, m.item.done = c.holdEnded(&c.detached, owner, cause), true
		} else if m.held {
			m.write.Expect = m.claim.Record.Revision
			_, _, _ = c.engine.swap(&c.detached, m.write) // or else it becomes unknown too
		}
	}
}
