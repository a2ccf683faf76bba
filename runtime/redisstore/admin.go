package redisstore

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// scanBatch is how many keys one SCAN or one pipeline covers.
const scanBatch = 500

// Scan implements [admin.Store]. Redis keeps no index of records, which would
// cost every request a write, so this walks all the keys of every master, and
// holds the names of those that q selects in memory.
func (s *Store) Scan(ctx context.Context, q admin.Query) iter.Seq2[admin.Entry, error] {
	return func(yield func(admin.Entry, error) bool) {
		ids, err := s.find(ctx, q)
		for batch := range slices.Chunk(ids, scanBatch) {
			var entries []admin.Entry
			if entries, err = s.entries(ctx, batch); err != nil {
				break
			}
			for _, e := range entries {
				if !yield(e, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(admin.Entry{}, fmt.Errorf("redisstore: %w", err))
		}
	}
}

type listed struct {
	State     string `redis:"state"`
	Revision  int64  `redis:"revision"`
	Operation string `redis:"operation"`
	Label     string `redis:"label"`
	Status    int    `redis:"status"`
	CreatedAt int64  `redis:"created_at"`
	UpdatedAt int64  `redis:"updated_at"`
	ExpiresAt int64  `redis:"expires_at"`
}

// entries leaves out the records that have gone since they were found.
func (s *Store) entries(ctx context.Context, ids []idempotent.ID) ([]admin.Entry, error) {
	// The time comes first, so a lease cannot seem to lapse while it is being read.
	now, err := s.client.Time(ctx).Result()
	if err != nil {
		return nil, err
	}
	pipe, reads := s.client.Pipeline(), make([]*redis.SliceCmd, len(ids))
	for i, id := range ids {
		reads[i] = pipe.HMGet(ctx, s.name(id), "state", "revision", "operation", "label", "status", "created_at", "updated_at", "expires_at")
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	var entries []admin.Entry
	for i, read := range reads {
		var r listed
		if err := read.Scan(&r); err != nil {
			return nil, err
		}
		if r.Revision != 0 {
			entries = append(entries, admin.NewEntry(ids[i], idempotent.View{Now: now, Record: &idempotent.Record{
				State: idempotent.State(r.State), Operation: r.Operation, Revision: r.Revision, Label: r.Label, Status: r.Status,
				CreatedAt: time.UnixMilli(r.CreatedAt), UpdatedAt: time.UnixMilli(r.UpdatedAt), ExpiresAt: time.UnixMilli(r.ExpiresAt),
			}}))
		}
	}
	return entries, nil
}

const deleteRevision = `return redis.call('HGET', KEYS[1], 'revision') == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`

// Delete implements [admin.Store].
func (s *Store) Delete(ctx context.Context, entries []admin.Entry) (deleted int, err error) {
	pipe, deletes := s.client.Pipeline(), make([]*redis.Cmd, len(entries))
	for i, e := range entries {
		deletes[i] = pipe.Eval(ctx, deleteRevision, []string{s.name(e.ID())}, e.Revision)
	}
	_, err = pipe.Exec(ctx)
	for _, d := range deletes {
		n, _ := d.Int() // Exec has returned the first error
		deleted += n
	}
	if err != nil {
		return deleted, fmt.Errorf("redisstore: %w", err)
	}
	return deleted, nil
}
