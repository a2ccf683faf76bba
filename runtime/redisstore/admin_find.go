package redisstore

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/storage"
)

// find returns the IDs that q selects, in order.
func (s *Store) find(ctx context.Context, q storage.Query) ([]storage.ID, error) {
	var mu sync.Mutex
	var ids []storage.ID
	err := s.eachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
		found, err := s.findOn(ctx, node, q)
		mu.Lock()
		defer mu.Unlock()
		ids = append(ids, found...)
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(ids, storage.Compare)
	return slices.Compact(ids), nil // SCAN may return a key twice
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

func (s *Store) findOn(ctx context.Context, node *redis.Client, q storage.Query) (ids []storage.ID, err error) {
	start := s.prefix
	if q.Scope != "" {
		start = s.name(storage.ID{Scope: q.Scope})
	}
	for cursor := uint64(0); ; {
		var names []string
		names, cursor, err = node.ScanType(ctx, cursor, globEscaper.Replace(start)+"*", scanBatch, "string").Result()
		if err == nil && q.Unresolved {
			names, err = persistent(ctx, node, names)
		}
		for _, name := range names {
			scope, key, ok := strings.Cut(name[len(s.prefix):], "|")
			if id := (storage.ID{Scope: scope, Key: key}); ok && storage.Compare(id, q.After) > 0 {
				ids = append(ids, id)
			}
		}
		if err != nil || cursor == 0 {
			return ids, err
		}
	}
}

// persistent keeps the names that do not expire: those of unresolved records.
func persistent(ctx context.Context, node *redis.Client, names []string) (kept []string, err error) {
	pipe, ttls := node.Pipeline(), make([]*redis.DurationCmd, len(names))
	for i, name := range names {
		ttls[i] = pipe.PTTL(ctx, name)
	}
	_, err = pipe.Exec(ctx)
	for i, ttl := range ttls {
		if ttl.Val() == -1 {
			kept = append(kept, names[i])
		}
	}
	return kept, err
}
