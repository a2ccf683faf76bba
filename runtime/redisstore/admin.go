package redisstore

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/storage"
)

// scanBatch is how many keys one SCAN or one pipeline covers.
const scanBatch = 500

// Scan implements admin.Store. Redis keeps no index of all records, which would
// cost every request a write, so this walks all the keys of every master, and
// holds the names of those that q selects in memory.
func (s *Store) Scan(ctx context.Context, q storage.Query) iter.Seq2[storage.Item, error] {
	return func(yield func(storage.Item, error) bool) {
		ids, err := s.find(ctx, q)
		for batch := range slices.Chunk(ids, scanBatch) {
			var items []storage.Item
			if items, err = s.items(ctx, batch); err != nil {
				break
			}
			for _, e := range items {
				if !yield(e, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(storage.Item{}, explain(err))
		}
	}
}

// listedBytes is enough of most values to hold all but the body.
const listedBytes = 4096

// items leaves out the records that have gone since they were found.
func (s *Store) items(ctx context.Context, ids []storage.ID) ([]storage.Item, error) {
	// The time comes first, so a lease cannot seem to lapse while it is being read.
	now, err := s.client.Time(ctx).Result()
	if err != nil {
		return nil, err
	}
	pipe, reads := s.client.Pipeline(), make([]*redis.StringCmd, len(ids))
	for i, id := range ids {
		reads[i] = pipe.GetRange(ctx, s.name(id), 0, listedBytes)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	var items []storage.Item
	for i, read := range reads {
		// No layout version is printable, so text is somebody else's.
		if read.Val() == "" || read.Val()[0] >= ' ' {
			continue
		}
		view := storage.View{Now: now}
		if view.Record, err = decode(read.Val()); err != nil { // its detail may be long
			view, _, err = s.run(ctx, s.alone, 0, s.keys(ids[i]), "get")
		}
		if err != nil {
			return nil, err
		}
		if view.Record != nil {
			items = append(items, storage.Item{ID: ids[i], View: view})
		}
	}
	return items, nil
}

const deleteRevision = `return redis.call('GETRANGE', KEYS[1], 2, 9) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`

// Delete implements admin.Store.
func (s *Store) Delete(ctx context.Context, items []storage.Item) (deleted int, err error) {
	pipe, deletes := s.client.Pipeline(), make([]*redis.Cmd, len(items))
	for i, e := range items {
		deletes[i] = pipe.Eval(ctx, deleteRevision, []string{s.name(e.ID)}, token(e.View.Revision()))
	}
	_, err = pipe.Exec(ctx)
	for i, d := range deletes {
		n, _ := d.Int() // Exec has returned the first error
		if deleted += n; n > 0 {
			for _, set := range s.sets(items[i].View.Record.Operation) {
				pipe.ZRem(ctx, set, s.member(items[i].ID, items[i].View.Revision()))
			}
		}
	}
	_, indexErr := pipe.Exec(ctx)
	return deleted, explain(cmp.Or(err, indexErr))
}
