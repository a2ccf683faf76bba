package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

func refuseClient(client redis.UniversalClient) error {
	switch client.(type) {
	case nil:
		return errors.New("the client is nil")
	case *redis.Ring:
		return errors.New("a Ring moves keys to another shard when one is down, which would run their methods again; use a cluster")
	}
	return fmt.Errorf("a %T hides which servers hold the records; pass the *redis.Client or *redis.ClusterClient inside it", client)
}

func (s *Store) checkServers(ctx context.Context) (err error) {
	if node, ok := s.client.(*redis.Client); ok {
		err = s.checkServer(ctx, node)
	} else {
		// Replicas too: any of them can become a master.
		err = s.cluster.ForEachShard(ctx, func(ctx context.Context, node *redis.Client) error {
			if err := s.checkServer(ctx, node); err != nil {
				return fmt.Errorf("node %s: %w", node.Options().Addr, err)
			}
			return nil
		})
	}
	if err != nil {
		return err
	}
	return s.countAll(ctx)
}

// checkServer reads INFO, because hosted servers often disable CONFIG.
func (s *Store) checkServer(ctx context.Context, node *redis.Client) error {
	info := redis.NewInfoCmd(ctx, "info")
	err := node.Process(ctx, info)
	if err != nil && !refused(err) {
		return err
	}
	if s.cluster == nil {
		if err := checkSoleMaster(ctx, node); err != nil {
			return err
		}
	}
	if err != nil {
		s.noInfo.Store(true)
		if !s.allowEviction || !s.allowNoAppends {
			return fmt.Errorf("without INFO the server's settings cannot be checked; add +info to the user's ACL, or accept any settings with AllowEviction and AllowNoAppendOnlyFile: %w", err)
		}
	}
	return errors.Join(s.checkEviction(info), s.checkPersistence(ctx, node, info), s.checkWait(ctx, node, info))
}

// refused reports whether the server forbids a command, or lacks it.
func refused(err error) bool {
	return redis.HasErrorPrefix(err, "NOPERM") || redis.HasErrorPrefix(err, "unknown command")
}

// checkSoleMaster uses commands that ACLs seldom forbid. A server that lacks them
// is neither a replica nor part of a cluster.
func checkSoleMaster(ctx context.Context, node *redis.Client) error {
	hello := redis.NewMapStringInterfaceCmd(ctx, "hello")
	if node.Process(ctx, hello) == nil && hello.Val()["role"] == "replica" {
		return errors.New("the server is a replica, which may lack records; connect to its master")
	}
	if info, err := node.ClusterInfo(ctx).Result(); err == nil && strings.Contains(info, "cluster_size:") && !strings.Contains(info, "cluster_size:1\r") {
		return ErrClusterNode
	}
	return nil
}

// ErrClusterNode is returned by [New] for a plain client of a cluster's node.
var ErrClusterNode = errors.New("the server is one node of a cluster, and has only some of the records; use a cluster client")

func (s *Store) checkEviction(info *redis.InfoCmd) error {
	if policy := info.Item("Memory", "maxmemory_policy"); policy != "noeviction" && !s.allowEviction {
		return fmt.Errorf("maxmemory-policy is %q, so the server may evict records; set it to noeviction, or accept repeated effects with AllowEviction", policy)
	}
	return nil
}

// checkPersistence accepts replicas in place of a file only on a managed server,
// which it knows by its refusal of CONFIG. A provider replaces a master that has
// died. Elsewhere it may restart empty, and its replicas then copy that.
func (s *Store) checkPersistence(ctx context.Context, node *redis.Client, info *redis.InfoCmd) error {
	switch {
	case s.allowNoAppends || info.Item("Persistence", "aof_enabled") == "1":
		return nil
	case !refused(node.ConfigGet(ctx, "appendonly").Err()):
		return errors.New("the server keeps no append-only file, so a restart forgets records; set appendonly yes, or accept repeated effects with AllowNoAppendOnlyFile")
	case s.allowUnreplicated || onlineReplicas(info) == 0 && info.Item("Replication", "role") == "master":
		return errors.New("the server has neither an append-only file nor a replica to wait for, so a restart forgets records; give it one, or accept repeated effects with AllowNoAppendOnlyFile")
	}
	s.noAppends.Store(true)
	return nil
}

func (s *Store) checkWait(ctx context.Context, node *redis.Client, info *redis.InfoCmd) error {
	if s.allowUnreplicated || onlineReplicas(info) == 0 && info.Err() == nil {
		return nil
	}
	if err := node.Process(ctx, waitCmd(ctx, 0, 0)); refused(err) {
		return fmt.Errorf("without WAIT a failover can lose records; allow it, or accept repeated effects with AllowUnreplicatedWrites: %w", err)
	}
	return nil
}
