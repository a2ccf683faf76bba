package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/storage"
)

const (
	// countValidFor is far less than Sentinel or a cluster takes to find a new
	// replica and promote it.
	countValidFor = time.Second
	// promotedCountValidFor is shorter, because Sentinel already knows the old
	// master, and can be told to promote it as soon as it is back.
	promotedCountValidFor = 50 * time.Millisecond
	// forgetAfter is longer than a failover leaves the old master taking writes.
	forgetAfter = 30 * time.Second
	// probeTimeout is how long replicas have to answer, where INFO cannot list them.
	probeTimeout = 50 * time.Millisecond
)

var errNoSlot = errors.New("the node serves no slot of the store's keys")

// A master is one server that takes writes.
type master struct {
	client   *redis.Client
	count    atomic.Pointer[replicaCount] // nil after a fault
	counting atomic.Bool
}

type replicaCount struct {
	needed   int   // how many must have a write
	shortage error // set if fewer are connected
	at       time.Time
	validFor time.Duration
}

// replicas returns a recent count. Under load one caller renews it early, so that
// the others need not.
func (s *Store) replicas(ctx context.Context, m *master) (*replicaCount, error) {
	if s.allowUnreplicated {
		return &replicaCount{}, nil
	}
	if c := m.count.Load(); c != nil && time.Since(c.at) < c.validFor {
		if time.Since(c.at) < c.validFor/2 || !m.counting.CompareAndSwap(false, true) {
			return c, nil
		}
		defer m.counting.Store(false)
	}
	var c *replicaCount
	err := s.withKeyOn(ctx, m.client, func(key string) (err error) {
		c, err = s.countReplicas(ctx, m.client, key)
		return err
	})
	m.count.Store(c)
	return c, err
}

// countReplicas keeps its history in key, so that a process which starts during a
// failover also knows that the old master had replicas.
func (s *Store) countReplicas(ctx context.Context, node *redis.Client, key string) (*replicaCount, error) {
	c, pipe := &replicaCount{at: time.Now(), validFor: countValidFor}, node.Pipeline()
	stored, clock := pipe.Do(ctx, "getex", key), pipe.Time(ctx)
	config, info, probe := configCmd(ctx), redis.NewInfoCmd(ctx, "info"), waitCmd(ctx, 1<<10, probeTimeout)
	if !s.noConfig.Load() {
		_ = pipe.Process(ctx, config) // it only queues
	}
	if s.noInfo.Load() {
		_ = pipe.Process(ctx, probe)
	} else {
		_ = pipe.Process(ctx, info)
	}
	sendAll(ctx, pipe)
	text, err := stored.Text()
	if errors.Is(err, redis.Nil) {
		err = nil
	}
	if err = cmp.Or(err, clock.Err(), info.Err(), probe.Err()); err != nil {
		return nil, err
	}
	var old history
	if n, _ := fmt.Sscan(text, &old.replicas, &old.missingSince, &old.stream); n < 2 && text != "" { // the stream may be empty
		return nil, fmt.Errorf("the key %q holds something other than a count of replicas", key)
	}
	online := max(onlineReplicas(info), int(probe.Val()))
	previous := info.Item("Replication", "master_replid2")
	if strings.Trim(previous, "0") != "" {
		c.validFor = promotedCountValidFor
	}
	h := old.update(online, clock.Val(), info.Item("Replication", "master_replid"), previous)
	if h != old {
		err = node.Set(ctx, key, fmt.Sprintln(h.replicas, h.missingSince, h.stream), 0).Err()
	}
	if err != nil {
		return nil, err
	}
	if c.needed = h.replicas; online < c.needed && !s.noInfo.Load() { // a probe also misses a slow one
		c.shortage = fmt.Errorf("the master lacks some of the %d replicas that must have each write", c.needed)
	}
	if err := s.checkDisk(info, config); err != nil && online == 0 {
		c.needed, c.shortage = max(c.needed, 1), err
	}
	return c, nil
}

func onlineReplicas(info *redis.InfoCmd) (n int) {
	for _, line := range info.Val()["Replication"] {
		if strings.Contains(line, "state=online") {
			n++
		}
	}
	return n
}

// A history is what is known of a master's replicas. Any of them may be promoted,
// so a write needs them all, and one that has just left may have been promoted.
type history struct {
	replicas     int
	missingSince int64  // in Unix seconds, or zero if all are connected
	stream       string // the master's replication ID
}

// update takes in the replicas that are online now. Redis gives a promoted server a
// new stream, and reports the old master's as its previous one.
func (h history) update(online int, now time.Time, stream, previous string) history {
	promoted := previous != "" && previous == h.stream
	switch {
	case online >= h.replicas, promoted, h.missingSince != 0 && now.Sub(time.Unix(h.missingSince, 0)) > forgetAfter:
		h = history{replicas: online}
	case h.missingSince == 0:
		h.missingSince = now.Unix()
	}
	if h.replicas > 0 {
		h.stream = cmp.Or(stream, h.stream)
	}
	return h
}

func waitCmd(ctx context.Context, replicas int, timeout time.Duration) *redis.IntCmd {
	return redis.NewIntCmd(ctx, "wait", replicas, max(timeout.Milliseconds(), 1))
}

// countAll brings every master's count up to date.
func (s *Store) countAll(ctx context.Context) error {
	return s.eachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
		// A prefix with a hash tag puts every record on one node.
		if _, err := s.replicas(ctx, s.master(node)); !errors.Is(err, errNoSlot) {
			return err
		}
		return nil
	})
}

// confirm fails unless the replicas have the answer in view, which its writer may
// still be waiting for. They get writes in order, so any later write proves it.
func (s *Store) confirm(ctx context.Context, id storage.ID, view storage.View) error {
	if r := view.Record; r == nil || !r.State.Final() {
		return nil
	}
	m, count, err := s.masterOf(ctx, s.name(id))
	if err != nil || count.needed == 0 {
		return err
	}
	return s.withKeyOn(ctx, m.client, func(key string) error {
		cmd := redis.NewCmd(ctx, "eval", "return redis.call('APPEND', KEYS[1], '')", 1, key)
		cmd.SetFirstKeyPos(scriptKeyPos)
		r := &request{cmd: cmd, replicas: count.needed}
		if err := s.batched(ctx, r); err != nil {
			return err // and r may still be in use
		}
		return r.unconfirmed
	})
}
