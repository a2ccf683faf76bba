package mysqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Swap implements [storage.Store]. A write with no owner, such as a transactional call's
// final error, waits for a transaction that holds the key, which may yet leave it unused.
//
// The other stores apply such a write at once, but here the transaction has the row. The
// engine's retries end after a quarter of a second, and a method may run for much longer.
func (s *Store) Swap(ctx context.Context, w storage.Write) (storage.View, bool, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		view, ok, err := s.trySwap(ctx, w)
		if err != nil || ok || view.Revision() != w.Expect || w.Record.Owner != 0 {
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
	if w.Expect != 0 && !endsLease(w) { // a transaction may hold the row, and an UPDATE would wait for it
		if view, err = s.get(ctx, w.ID, sqltx.FinishPatience); err != nil || view.Revision() != w.Expect || view.Locked {
			return view, false, explain(storage.NotSent(err))
		}
	}
	view, ok, err = s.front.Swap(ctx, w, w.Record.Owner != 0) // one with no owner often races a transaction, and then waits for it
	if errors.Is(err, mysql.ErrPktTooLarge) && w.Record.State.Final() {
		view, ok, err = records{s}.Write(ctx, withoutAnswer(w))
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

func (s records) Write(ctx context.Context, w storage.Write) (storage.View, bool, error) {
	sent := false
	stored, err := s.apply(ctx, w.Expect != 0, func() []storage.Write {
		sent = true
		return []storage.Write{w}
	})
	switch view, ok := stored[w.Record.Revision]; {
	case !sent, undone(err):
		return view, false, storage.NotSent(err)
	case err != nil, ok:
		return view, ok, err
	}
	view, err := s.get(ctx, w.ID, sqltx.Patience(w.Expect != 0))
	return view, false, err
}

func (s records) WriteAll(ctx context.Context, updates bool, depart func() []storage.Write) (map[int64]storage.View, error) {
	stored, err := s.apply(ctx, updates, func() []storage.Write {
		seen := map[int64]bool{} // an update tells its members apart by what they expect
		return slices.DeleteFunc(depart(), func(w storage.Write) bool {
			defer func() { seen[w.Expect] = updates }()
			return seen[w.Expect]
		})
	})
	if undone(err) {
		return nil, nil
	}
	return stored, err
}

// apply makes one statement and one commit of what depart returns.
func (s *Store) apply(ctx context.Context, updates bool, depart func() []storage.Write) (stored map[int64]storage.View, err error) {
	err = s.use(ctx, sqltx.Patience(updates), func(c *session) error {
		ws := depart()
		if len(ws) == 0 {
			return nil
		}
		at, applied, err := c.apply(ctx, ws)
		stored = make(map[int64]storage.View, len(ws))
		for _, w := range applied {
			if stored[w.Record.Revision] = written(w, time.UnixMicro(at)); w.Record.State == storage.StateProcessing {
				c.lease = max(c.lease, w.TTL)
			}
		}
		return err
	})
	return stored, err
}

func written(w storage.Write, at time.Time) storage.View {
	r := &w.Record
	if r.UpdatedAt, r.ExpiresAt = at, at.Add(w.TTL.Truncate(time.Microsecond)); r.CreatedAt.IsZero() {
		r.CreatedAt = at
	}
	return storage.View{Record: r, Now: at}
}

// apply returns the time of its statement, and those of ws that it stored.
func (c *session) apply(ctx context.Context, ws []storage.Write) (at int64, applied []storage.Write, err error) {
	var st *statement
	switch {
	case ws[0].Expect != 0:
		st = update(ws, "")
	case len(ws) == 1:
		st = c.insert(&ws[0], "IS_FREE_LOCK(?)")
	default:
		st = c.insertAll(ws)
	}
	if len(ws) > 1 { // one locked row must not hold the others up; MySQL has no such clause
		st.prefix = "/*M! SET STATEMENT innodb_lock_wait_timeout = 1 FOR */ "
	}
	at, n, err := c.literals().write(ctx, st)
	if n == 0 || n == len(ws) {
		return at, ws[:n], err
	}
	for i := range ws {
		ws[i].Expect = ws[i].Record.Revision
	}
	st = new(statement).add("SELECT revision, state FROM "+table).where(ws).add(" AND updated_at = ?", at)
	stored, err := readPairs(ctx, c.conn, c.inline(st.String(), st.args))
	if err != nil {
		return 0, nil, fmt.Errorf("reading which writes were applied: %s", err.Error()) // not wrapped, since some were
	}
	return at, slices.DeleteFunc(ws, func(w storage.Write) bool { return stored[strconv.FormatInt(w.Expect, 10)] == "" }), nil
}
