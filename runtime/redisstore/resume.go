package redisstore

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/storage"
)

// An entry is one that the index has given out.
type entry struct {
	operation, member string
	id                storage.ID
	revision          int64
	due               time.Time
}

// Due implements [storage.ResumeStore]. If nothing is due, it costs one command.
func (s *Store) Due(ctx context.Context, q storage.DueQuery) (due []storage.Due, err error) {
	for more := len(q.Operations) > 0; more && err == nil && len(due) < q.Limit; {
		var entries []entry
		entries, err = s.take(ctx, q, q.Limit-len(due))
		more = len(entries) == q.Limit-len(due)
		views, faults := make([]*storage.View, len(entries)), make([]error, len(entries))
		var wg sync.WaitGroup
		for i, e := range entries {
			wg.Go(func() { views[i], faults[i] = s.reserve(ctx, e, q.Reserve) })
		}
		wg.Wait()
		for i, view := range views {
			if err = cmp.Or(err, faults[i]); view != nil {
				due = append(due, storage.Due{ID: entries[i].id, View: *view})
			}
		}
	}
	return due, explain(err)
}

func (s *Store) take(ctx context.Context, q storage.DueQuery, limit int) (entries []entry, err error) {
	var sets []string
	for _, operation := range slices.Compact(slices.Sorted(slices.Values(q.Operations))) {
		sets = append(sets, s.sets(operation)...)
	}
	reply, err := indexScript.eval(ctx, s.alone, 0, sets, "take", limit, max(q.Reserve.Milliseconds(), 1))
	if err != nil {
		return nil, err
	}
	list, err := reply.Slice()
	for _, item := range list {
		parts, _ := item.([]any)
		set, _ := parts[0].(int64)
		member, _ := parts[1].(string)
		score, _ := parts[2].(int64)
		if len(member) < tokenSize+len(s.prefix) {
			return nil, errLayout
		}
		e := entry{member: member, revision: int64(order.Uint64([]byte(member))), due: time.UnixMilli(score)}
		_, e.operation, _ = strings.Cut(sets[set-1][len(s.prefix):], ":")
		e.id.Scope, e.id.Key, _ = strings.Cut(member[tokenSize+len(s.prefix):], "|")
		entries = append(entries, e)
	}
	return entries, err
}

// reserve returns the entry's record if it is due. Otherwise it makes the index
// agree with the record.
func (s *Store) reserve(ctx context.Context, e entry, d time.Duration) (*storage.View, error) {
	view, _, err := s.run(ctx, s.batched, 0, s.keys(e.id), "reserve", token(e.revision), d.Milliseconds())
	if err != nil {
		return nil, err
	}
	r, m := view.Record, move{operation: e.operation}
	if view.Revision() == e.revision && !view.Now.Before(r.ExpiresAt) {
		return &view, nil
	}
	if r != nil && r.Operation == e.operation {
		m = s.moveTo(e.id, r, r.ExpiresAt.Sub(view.Now))
	}
	// In a cluster, the entry's write may be on its way until this node's clock says
	// that it is due, and a failover may take back the write that replaced it.
	if s.cluster == nil || !view.Now.Before(e.due) && (r == nil || view.Now.Sub(r.UpdatedAt) > forgetAfter) {
		m.remove = e.member
	}
	_, _, err = s.apply(ctx, m, 0)
	return nil, err
}

// Queued implements [storage.ResumeStore].
func (s *Store) Queued(ctx context.Context, operations []string, _ int) (total int, err error) {
	pipe, sizes := s.client.Pipeline(), make([]*redis.IntCmd, len(operations))
	for i, operation := range operations {
		sizes[i] = pipe.ZCard(ctx, s.sets(operation)[0])
	}
	_, err = pipe.Exec(ctx)
	for _, size := range sizes {
		total += int(size.Val())
	}
	return total, explain(err)
}

// Waiting implements [storage.FairStore]. It reads only the index.
func (s *Store) Waiting(ctx context.Context, operations []string, limit int) (all []storage.Waiting, _ error) {
	pipe := s.client.Pipeline()
	var lists []*redis.ZSliceCmd
	for _, operation := range operations {
		for _, set := range s.sets(operation) {
			lists = append(lists, pipe.ZRangeWithScores(ctx, set, 0, int64(limit)-1))
		}
	}
	now := pipe.Time(ctx)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, explain(err)
	}
	for i, list := range lists {
		for _, z := range list.Val() {
			member, _ := z.Member.(string)
			if len(member) < tokenSize+len(s.prefix) {
				return nil, explain(errLayout)
			}
			w := storage.Waiting{Queued: i%2 == 0, DueIn: time.UnixMilli(int64(z.Score)).Sub(now.Val())}
			w.ID.Scope, w.ID.Key, _ = strings.Cut(member[tokenSize+len(s.prefix):], "|")
			all = append(all, w)
		}
	}
	return all, nil
}
