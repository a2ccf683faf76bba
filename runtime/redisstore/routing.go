package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

const (
	maxRedirects = 3
	// keyTries is enough names to hit any one of a cluster's slots.
	keyTries = 1 << 18
	// movingTries is how many of them are tried while their slots are moving.
	movingTries = 8
)

func (s *Store) master(node *redis.Client) *master {
	known, ok := s.masters.Load(node)
	if !ok {
		known, _ = s.masters.LoadOrStore(node, &master{client: node})
	}
	m, _ := known.(*master)
	return m
}

func (s *Store) eachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error {
	if node, ok := s.client.(*redis.Client); ok {
		return fn(ctx, node)
	}
	return s.cluster.ForEachMaster(ctx, fn)
}

func (s *Store) nodeOf(ctx context.Context, key string) (*redis.Client, error) {
	if node, ok := s.client.(*redis.Client); ok {
		return node, nil
	}
	return s.cluster.MasterForKey(ctx, key)
}

// masterOf returns the server that takes key's writes, and its replicas.
func (s *Store) masterOf(ctx context.Context, key string) (*master, *replicaCount, error) {
	for try := 0; ; try++ {
		node, err := s.nodeOf(ctx, key)
		if err != nil {
			return nil, nil, err
		}
		m := s.master(node)
		count, err := s.replicas(ctx, m)
		if err == nil || s.cluster == nil {
			return m, count, err
		}
		if _, moved := redis.IsMovedError(err); !moved || try == maxRedirects {
			s.cluster.ReloadState(ctx)
			return nil, nil, err
		}
		// Unlike ReloadState, this returns only once the slots have been read again.
		_ = s.eachMaster(ctx, func(context.Context, *redis.Client) error { return nil })
	}
}

// withKeyOn calls fn with the name for node's history of replicas, and with the next
// one if that name's slot is moving. They have no "|", so they are not taken for records.
func (s *Store) withKeyOn(ctx context.Context, node *redis.Client, fn func(key string) error) error {
	err := errNoSlot
	for i, left := 0, movingTries; i < keyTries && left > 0; i++ {
		key := s.prefix + "replicas:" + strconv.Itoa(i)
		switch owner, lookupErr := s.nodeOf(ctx, key); {
		case errors.Is(lookupErr, redis.ErrClusterTopologyUnhealthy): // a failed master must not stop the others
			err = lookupErr
		case lookupErr != nil:
			return lookupErr
		case owner == node:
			err, left = fn(key), left-1
			if _, moving := redis.IsAskError(err); !moving {
				return err
			}
		}
	}
	return err
}

// sendToCluster follows redirections itself when it has to wait for replicas,
// because the client would send WAIT to any node.
func (s *Store) sendToCluster(ctx context.Context, r *request) error {
	if r.replicas == 0 {
		return s.cluster.Process(ctx, r.cmd)
	}
	key, _ := r.cmd.Args()[scriptKeyPos].(string)
	node, err := s.nodeOf(ctx, key)
	for try := 0; err == nil; try++ {
		err = sendAlone(ctx, node, r)
		addr, redirected := redis.IsMovedError(err)
		if r.asking = false; !redirected {
			addr, r.asking = redis.IsAskError(err)
		}
		if !redirected && !r.asking || try == maxRedirects {
			break
		}
		r.cmd.SetErr(nil)
		r.unconfirmed = nil
		node, r.replicas, err = s.masterAt(ctx, addr)
	}
	return err
}

// isAt reports whether the cluster knows node as addr. The client may dial another
// address. Redis puts no brackets around IPv6.
func isAt(node *redis.Client, addr string) bool {
	bare := strings.NewReplacer("[", "", "]", "").Replace
	return bare(node.Options().Addr) == bare(addr) || bare(node.NodeAddress()) == bare(addr)
}

// masterAt returns the cluster's master at addr, and how many replicas it needs.
func (s *Store) masterAt(ctx context.Context, addr string) (found *redis.Client, replicas int, err error) {
	err = s.eachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
		if !isAt(node, addr) {
			return nil
		}
		count, err := s.replicas(ctx, s.master(node))
		if err == nil {
			found, replicas = node, count.needed
		}
		return err
	})
	if err == nil && found == nil {
		err = fmt.Errorf("the key is moving to %s, which serves no slot yet", addr)
	}
	return found, replicas, err
}
