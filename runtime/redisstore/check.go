package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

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

// checkServer reads what it can from INFO, because hosted servers often disable CONFIG.
func (s *Store) checkServer(ctx context.Context, node *redis.Client) error {
	pipe, info, config := node.Pipeline(), redis.NewInfoCmd(ctx, "info"), configCmd(ctx)
	hello, cluster := redis.NewMapStringInterfaceCmd(ctx, "hello"), redis.NewStringCmd(ctx, "cluster", "info")
	cmds := []redis.Cmder{info, config, hello, cluster}
	_ = pipe.BatchProcess(ctx, cmds...) // it only queues
	sendAll(ctx, pipe)
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil && !refused(err) {
			return err
		}
	}
	switch {
	case s.cluster != nil:
	case hello.Val()["role"] == "replica" || info.Item("Replication", "role") == "slave":
		return errors.New("the server is a replica, which may lack records; connect to its master")
	case (info.Item("Cluster", "cluster_enabled") == "1" || strings.Contains(cluster.Val(), "cluster_size:")) && !strings.Contains(cluster.Val(), "cluster_size:1\r"):
		return ErrClusterNode
	}
	if config.Err() != nil {
		s.noConfig.Store(true)
	}
	if err := info.Err(); err != nil {
		s.noInfo.Store(true)
		if !s.allowEviction || !s.allowNoAppends {
			return fmt.Errorf("without INFO the server's settings cannot be checked; add +info to the user's ACL, or accept any settings with AllowEviction and AllowNoAppendOnlyFile: %w", err)
		}
	}
	return errors.Join(s.checkEviction(info), s.checkPersistence(info, config), s.checkWait(ctx, node, info))
}

// refused reports whether the server forbids a command, or lacks it. Servers word
// that in many ways, but a passing fault has a code of its own, such as LOADING.
func refused(err error) bool {
	reply, ok := errors.AsType[redis.Error](err)
	return ok && (redis.IsPermissionError(err) || strings.HasPrefix(reply.Error(), "ERR ") && !redis.IsMaxClientsError(err))
}

// ErrClusterNode is returned by [New] for a plain client of a cluster's node.
var ErrClusterNode = errors.New("the server is one node of a cluster, and has only some of the records; use a cluster client")

func (s *Store) checkEviction(info *redis.InfoCmd) error {
	if policy := info.Item("Memory", "maxmemory_policy"); policy != "noeviction" && !s.allowEviction {
		return fmt.Errorf("maxmemory-policy is %q, so the server may evict records; set it to noeviction, or accept repeated effects with AllowEviction", policy)
	}
	return nil
}

// configCmd reads the settings of the append-only file. Redis 6.2 takes only one pattern.
func configCmd(ctx context.Context) *redis.MapStringStringCmd {
	return redis.NewMapStringStringCmd(ctx, "config", "get", "*append*")
}

// checkDisk says how a server that has no replica could forget a write, unless that is accepted.
func (s *Store) checkDisk(info *redis.InfoCmd, config *redis.MapStringStringCmd) error {
	const wayOut = "give it a replica to wait for, or accept repeated effects with AllowUnsyncedWrites"
	switch policy := config.Val()["appendfsync"]; {
	case s.allowNoAppends:
	case info.Item("Persistence", "aof_enabled") != "1":
		return errors.New("the server has neither an append-only file nor a replica to wait for, so a restart forgets records; give it one, or accept repeated effects with AllowNoAppendOnlyFile")
	case s.allowUnsynced:
	case policy == "":
		return errors.New("the server does not show its appendfsync, so a loss of power may forget records; add +config|get to the user's ACL, " + wayOut)
	case policy != "always":
		return fmt.Errorf("appendfsync is %q, so a loss of power forgets the latest records; set it to always on the server, %s", policy, wayOut)
	case config.Val()["no-appendfsync-on-rewrite"] == "yes":
		return errors.New("no-appendfsync-on-rewrite is on, so a loss of power may forget the latest records; turn it off on the server, " + wayOut)
	}
	return nil
}

// checkPersistence accepts replicas in place of a file only on a managed server,
// which it knows by its refusal of CONFIG. A provider replaces a master that has
// died. Elsewhere it may restart empty, and its replicas then copy that.
func (s *Store) checkPersistence(info *redis.InfoCmd, config *redis.MapStringStringCmd) error {
	switch {
	case !s.allowNoAppends && info.Item("Persistence", "aof_enabled") != "1" && config.Err() == nil:
		return errors.New("the server keeps no append-only file, so a restart forgets records; set appendonly yes, or accept repeated effects with AllowNoAppendOnlyFile")
	case !s.allowUnreplicated && (onlineReplicas(info) > 0 || info.Item("Replication", "role") == "slave"):
		return nil // countReplicas checks the disk of a master that has none left
	}
	return s.checkDisk(info, config)
}

func (s *Store) checkWait(ctx context.Context, node *redis.Client, info *redis.InfoCmd) error {
	if s.allowUnreplicated || onlineReplicas(info) == 0 && info.Err() == nil {
		return nil
	}
	switch err := node.Process(ctx, waitCmd(ctx, 0, 0)); {
	case redis.HasErrorPrefix(err, "WAIT cannot be used with"): // a cluster's replica
		return nil
	case refused(err):
		return fmt.Errorf("without WAIT a failover can lose records; allow it, or accept repeated effects with AllowUnreplicatedWrites: %w", err)
	default:
		return err
	}
}
