package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/storage"
)

// The index has two sorted sets for each operation that stores its requests: one
// for queued records, and one for processing and unknown ones that are not held. An
// entry is a record's revision and name. Its score is when to look at the record,
// which a renewal leaves early.
//
// On one node the record's script keeps the index. In a cluster the sets share a
// slot that is not the record's, so a write takes three steps:
//
//  1. Add its entry, due after writeWindow, and wait for the replicas.
//  2. Write the record, unless that time has come. So an entry that is due and has
//     no record will never have one, and can be removed.
//  3. Give the entry its real score, and remove that of the old revision. If this is
//     lost, Due does it later.
const writeWindow = 10 * time.Second

func (s *Store) sets(operation string) []string {
	return []string{s.prefix + "{due}queued:" + operation, s.prefix + "{due}started:" + operation}
}

// member is empty for no revision.
func (s *Store) member(id storage.ID, revision int64) string {
	if revision == 0 {
		return ""
	}
	return string(token(revision)) + s.name(id)
}

// A move changes one operation's entries.
type move struct {
	operation   string
	remove, add string // members, if not empty
	queued      bool   // the set to add to
	delay       time.Duration
}

// moveTo returns the move that indexes r, which is due after delay, if it ever is.
func (s *Store) moveTo(id storage.ID, r *storage.Record, delay time.Duration) move {
	m := move{operation: r.Operation, queued: r.State == storage.StateQueued, delay: delay}
	if (m.queued || r.State == storage.StateProcessing || r.State == storage.StateUnknown) && delay < storage.Forever/2 {
		m.add = s.member(id, r.Revision)
	}
	return m
}

// apply returns the added entry's score, and whether the entry is new.
func (s *Store) apply(ctx context.Context, m move, replicas int) (score int64, isNew bool, err error) {
	set := 2
	if m.queued {
		set = 1
	}
	reply, err := indexScript.eval(ctx, s.batched, replicas, s.sets(m.operation), "move", m.remove, m.add, set, m.delay.Milliseconds())
	if err == nil {
		score, err = reply.Int64()
	}
	return max(score, -score), score > 0, err
}

// writeAfterEntry is write for an indexed record in a cluster.
func (s *Store) writeAfterEntry(ctx context.Context, w storage.Write, replicas int) (view storage.View, ok bool, err error) {
	m := s.moveTo(w.ID, &w.Record, w.TTL)
	var deadline []any
	var isNew bool
	if m.add != "" {
		var score int64
		if score, isNew, err = s.announce(ctx, m); err != nil {
			return view, false, storage.NotSent(err)
		}
		deadline = append(deadline, score)
	}
	switch view, ok, err = s.swap(ctx, w, replicas, s.keys(w.ID), deadline...); {
	case ok:
		m.remove = s.member(w.ID, w.Expect)
	case err == nil && isNew && view.Revision() != w.Record.Revision:
		m.remove, m.add = m.add, ""
	default: // this try, or an earlier one, may have been applied
		return view, false, err
	}
	// The index's node may be silent, and the caller needs the rest of its time.
	ctx, cancel := context.WithTimeout(ctx, maxReplicaWait)
	defer cancel()
	_, _, _ = s.apply(ctx, m, 0)
	return view, ok, nil
}

func (s *Store) announce(ctx context.Context, m move) (deadline int64, isNew bool, err error) {
	node, count, err := s.masterOf(ctx, s.sets(m.operation)[0])
	if err != nil {
		return 0, false, err
	}
	m.delay = writeWindow
	if deadline, isNew, err = s.apply(ctx, m, count.needed); err != nil {
		node.count.Store(nil)
	}
	return deadline, isNew, err
}

// lapse makes the entry of a lease that was ended early due, if it has one.
func (s *Store) lapse(ctx context.Context, id storage.ID) error {
	view, _, err := s.run(ctx, s.alone, 0, s.keys(id), "get")
	if r := view.Record; r != nil {
		return s.client.ZAddXX(ctx, s.sets(r.Operation)[1], redis.Z{Score: float64(r.ExpiresAt.UnixMilli()), Member: s.member(id, r.Revision)}).Err()
	}
	return err
}
