package redisstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

func (s *Store) checkServers(ctx context.Context) error {
	switch client := s.client.(type) {
	case nil:
		return errors.New("the client is nil")
	case *redis.Ring:
		return errors.New("a Ring moves keys to another shard when one is down, which would run their methods again; use a cluster")
	case *redis.ClusterClient:
		// Replicas too: any of them can become a master.
		return client.ForEachShard(ctx, func(ctx context.Context, node *redis.Client) error {
			if err := s.checkServer(ctx, node); err != nil {
				return fmt.Errorf("node %s: %w", node.Options().Addr, err)
			}
			return nil
		})
	default:
		return s.checkServer(ctx, client)
	}
}

// checkServer reads INFO, because hosted servers often disable CONFIG.
func (s *Store) checkServer(ctx context.Context, node redis.UniversalClient) error {
	info := redis.NewInfoCmd(ctx, "info")
	if err := node.Process(ctx, info); err != nil {
		return err
	}
	var faults []error
	if policy := info.Item("Memory", "maxmemory_policy"); policy != "noeviction" && !s.allowEviction {
		faults = append(faults, fmt.Errorf("maxmemory-policy is %q, so the server may evict records; set it to noeviction, or accept repeated effects with AllowEviction", policy))
	}
	if info.Item("Persistence", "aof_enabled") != "1" && !s.allowNoAppends {
		faults = append(faults, errors.New("the server keeps no append-only file, so a restart forgets records; set appendonly yes, or accept repeated effects with AllowNoAppendOnlyFile"))
	}
	return errors.Join(faults...)
}
