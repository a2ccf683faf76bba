package mysqlstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/idemgen/idemgen/runtime/internal/group"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A write is one caller's part of a statement.
type write struct {
	storage.Write
	at    int64 // when it was applied, or zero
	again bool  // it was not tried, for another's sake
	err   error
	// decided is set by the sender as the write leaves, or by the caller as it gives up.
	decided atomic.Bool
}

// Swap implements [storage.Store]. A write with no owner, such as a transactional call's
// final error, waits for a transaction that holds the key, which may yet leave it unused.
func (s *Store) Swap(ctx context.Context, w storage.Write) (storage.View, bool, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		view, ok, err := s.trySwap(ctx, w)
		if err != nil || !view.Locked || view.Revision() != w.Expect || w.Record.Owner != 0 {
			return view, ok, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return view, false, nil
		}
	}
}

func (s *Store) trySwap(ctx context.Context, w storage.Write) (view storage.View, ok bool, err error) {
	if err := checkLengths(w); err != nil {
		return view, false, explain(storage.NotSent(err))
	}
	switch {
	case w.Expect == 0:
		guess := s.recent.Guess(w.ID)
		defer func() { guess.Learn(!ok) }()
		if guess.Likely {
			view, err = s.read(ctx, w.ID)
		}
		if err != nil || view.Record != nil {
			return view, false, explain(storage.NotSent(err))
		}
	case !endsLease(w): // a transaction may hold the row, and an UPDATE would wait for it
		if view, err = s.get(ctx, w.ID, finishPatience); err != nil || view.Revision() != w.Expect || view.Locked {
			return view, false, explain(storage.NotSent(err))
		}
	}
	view, ok, err = s.swap(ctx, w)
	if errors.Is(err, mysql.ErrPktTooLarge) && w.Record.State.Final() {
		view, ok, err = s.swap(ctx, withoutAnswer(w))
	}
	return view, ok, explain(err)
}

func endsLease(w storage.Write) bool {
	return w.Record.Owner != 0 && w.Record.State != storage.StateProcessing
}

// withoutAnswer is for an answer that is too large for the server. Its outcome is
// kept, as that of one over the runtime's own limit is.
func withoutAnswer(w storage.Write) storage.Write {
	record.Keys(nil).Pack(w.ID, &w.Record, record.Content{State: w.Record.State, Status: w.Record.Status, Omitted: true})
	return w
}

func isSmall(w storage.Write) bool { return len(w.Record.Body)+len(w.Record.Detail) <= group.MaxBytes }

// swap applies w, together with other callers' writes if there are many.
func (s *Store) swap(ctx context.Context, w storage.Write) (storage.View, bool, error) {
	queue, member := &s.inserts, &write{Write: w}
	if w.Expect != 0 {
		queue = &s.updates
	}
	alone := func() { s.send(ctx, []*write{member}) }
	if !isSmall(w) || w.Record.Owner == 0 { // one with no owner often races a transaction, and then waits for it
		alone()
	} else if left := queue.Do(ctx, member, alone); left != nil && !member.decided.Swap(true) {
		return storage.View{}, false, storage.NotSent(left)
	} else if left != nil {
		return storage.View{}, false, left
	}
	if member.again {
		member = &write{Write: w}
		alone()
	}
	switch {
	case member.err != nil:
		return storage.View{}, false, member.err
	case member.at != 0:
		return written(w, time.UnixMicro(member.at)), true, nil
	}
	view, err := s.get(ctx, w.ID, patienceFor(w))
	return view, false, err
}

func written(w storage.Write, at time.Time) storage.View {
	r := &w.Record
	if r.UpdatedAt, r.ExpiresAt = at, at.Add(w.TTL.Truncate(time.Microsecond)); r.CreatedAt.IsZero() {
		r.CreatedAt = at
	}
	return storage.View{Record: r, Now: at}
}

func patienceFor(w storage.Write) time.Duration {
	if w.Expect == 0 {
		return 0
	}
	return finishPatience
}

// send makes one statement and one commit of members, which are all inserts or all updates.
func (s *Store) send(ctx context.Context, members []*write) {
	c, err := s.open(ctx, patienceFor(members[0].Write))
	if err != nil {
		for _, m := range members {
			m.err = storage.NotSent(err)
		}
		return
	}
	defer c.close(ctx)
	members, ws := depart(members)
	if len(ws) == 0 {
		return
	}
	at, applied, err := c.apply(ctx, ws)
	for _, m := range members {
		switch {
		case undone(err) && len(ws) > 1:
			m.again = true
		case undone(err):
			m.err = storage.NotSent(err)
		case err != nil:
			m.err = err
		case applied(m.Record.Revision):
			if m.at = at; m.Record.State == storage.StateProcessing {
				c.lease = max(c.lease, m.TTL)
			}
		}
	}
}

// depart returns the members that go out, and their writes. Nobody would finish the claim
// of a caller who has left, and a statement tells its members apart by their revisions.
func depart(members []*write) (going []*write, ws []storage.Write) {
	taken := make(map[int64]bool, 2*len(members))
	for _, m := range members {
		if m.decided.Swap(true) {
			continue
		}
		if m.again = taken[m.Record.Revision] || taken[m.Expect]; !m.again {
			taken[m.Record.Revision], taken[m.Expect] = true, m.Expect != 0
			going, ws = append(going, m), append(ws, m.Write)
		}
	}
	return going, ws
}

// apply returns the time of its statement, and which revisions it stored. A session
// that the service has taken out of autocommit stores none.
func (c *session) apply(ctx context.Context, ws []storage.Write) (at int64, applied func(revision int64) bool, err error) {
	var st *statement
	switch {
	case ws[0].Expect != 0:
		st = update(ws).add(" AND @@autocommit")
	case len(ws) == 1:
		st = c.insert(&ws[0], "@@autocommit AND IS_FREE_LOCK(?)")
	default:
		st = c.insertAll(ws)
	}
	if len(ws) > 1 { // one locked row must not hold the others up; MySQL has no such clause
		st.prefix = "/*M! SET STATEMENT innodb_lock_wait_timeout = 1 FOR */ "
	}
	at, n, err := c.on(c.conn).write(ctx, st)
	if err == nil {
		err = c.checkCommitted()
	}
	if n == 0 || n == len(ws) {
		return at, func(int64) bool { return n > 0 }, err
	}
	for i := range ws {
		ws[i].Expect = ws[i].Record.Revision
	}
	st = new(statement).add("SELECT revision, state FROM "+table).where(ws).add(" AND updated_at = ?", at)
	stored, err := readPairs(ctx, c.conn, c.inline(st.String(), st.args))
	if err != nil {
		return 0, nil, fmt.Errorf("reading which writes were applied: %s", err.Error()) // not wrapped, since some were
	}
	return at, func(revision int64) bool { return stored[strconv.FormatInt(revision, 10)] != "" }, nil
}
