// Package redisstore keeps records in Redis or Valkey, on one node or a cluster.
// It serves leased methods only: a first request costs two round trips, and a
// replay one. It needs Redis 6.2 or later.
//
// Redis replicates asynchronously, so a failover can lose a claim and let a
// method run twice. So can a crash, unless appendfsync is always. Give effects
// an [idempotent.DownstreamKey].
package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/recent"
)

//go:embed record.lua
var source string

var script = redis.NewScript(source)

// A Store is an [idempotent.Store].
type Store struct {
	client redis.UniversalClient
	send   sender
	recent *recent.Set
	settings
}

type settings struct {
	prefix                        string
	allowEviction, allowNoAppends bool
}

// An Option configures a [Store].
type Option func(*settings)

// WithPrefix sets the start of every Redis key. The default is "idem:".
func WithPrefix(prefix string) Option { return func(s *settings) { s.prefix = prefix } }

// AllowEviction accepts a server whose maxmemory-policy is not noeviction. When
// it evicts a record, a retry runs the method again.
func AllowEviction() Option { return func(s *settings) { s.allowEviction = true } }

// AllowNoAppendOnlyFile accepts a server that keeps no append-only file. When it
// restarts, retries run their methods again.
func AllowNoAppendOnlyFile() Option { return func(s *settings) { s.allowNoAppends = true } }

// New returns a store on client, which stays the caller's to close. It refuses
// servers that may forget a record. Set the client's ContextTimeoutEnabled, or a
// silent server holds each call for the client's ReadTimeout instead of the
// wrapper's store timeout.
func New(ctx context.Context, client redis.UniversalClient, opts ...Option) (*Store, error) {
	s := &Store{client: client, settings: settings{prefix: "idem:"}}
	for _, opt := range opts {
		opt(&s.settings)
	}
	if err := s.checkServers(ctx); err != nil {
		return nil, explain(err)
	}
	s.send, s.recent = client.Process, recent.New()
	// Not on a cluster, where one slow node would hold up the others' keys.
	if node, ok := client.(*redis.Client); ok {
		s.send = (&batcher{client: node}).send
	}
	return s, nil
}

// Get implements [idempotent.Store].
func (s *Store) Get(ctx context.Context, id idempotent.ID) (idempotent.View, error) {
	view, _, err := s.run(ctx, s.send, id, "get")
	return view, err
}

// Swap implements [idempotent.Store].
func (s *Store) Swap(ctx context.Context, w idempotent.Write) (idempotent.View, bool, error) {
	var expect []byte
	if w.Expect != 0 {
		expect = token(w.Expect)
	} else if s.recent.Add(w.ID) {
		if view, err := s.finished(ctx, w.ID); view.Record != nil || err != nil {
			return view, false, err
		}
	}
	r := w.Record
	value, send := encode(&r), s.send
	if len(value) > maxBatchedBytes {
		send = s.client.Process
	}
	view, applied, err := s.run(ctx, send, w.ID, "swap", expect, w.TTL.Milliseconds(), value)
	if !applied {
		return view, false, err
	}
	if r.CreatedAt.IsZero() {
		r.CreatedAt = view.Now
	}
	r.UpdatedAt, r.ExpiresAt, view.Record = view.Now, view.Now.Add(w.TTL.Truncate(time.Millisecond)), &r
	return view, true, nil
}

// finished returns the record if it has an answer. That needs no script and no
// clock, because Redis would have deleted it had it expired. GETEX, unlike GET,
// is never served by a replica or a client's cache.
func (s *Store) finished(ctx context.Context, id idempotent.ID) (idempotent.View, error) {
	cmd := redis.NewStringCmd(ctx, "getex", s.name(id))
	err := s.send(ctx, cmd)
	if errors.Is(err, redis.Nil) {
		return idempotent.View{}, nil
	}
	var r *idempotent.Record
	if err == nil {
		r, err = decode(cmd.Val(), allParts)
	}
	if err != nil || r.State != idempotent.StateCompleted && r.State != idempotent.StateFailed {
		return idempotent.View{}, explain(err)
	}
	return idempotent.View{Record: r, Now: r.UpdatedAt}, nil
}

// Renew implements [idempotent.Store]. It does not queue for a batch, because a
// running method depends on it.
func (s *Store) Renew(ctx context.Context, id idempotent.ID, owner int64, lease time.Duration) (bool, error) {
	_, applied, err := s.run(ctx, s.client.Process, id, "renew", token(owner), lease.Milliseconds())
	return applied, err
}

// Sweep implements [idempotent.Store]. Redis deletes expired records by itself.
func (s *Store) Sweep(context.Context, int) (int, error) { return 0, nil }

// name returns the Redis key. An encoded scope has no "|".
func (s *Store) name(id idempotent.ID) string { return s.prefix + id.Scope + "|" + id.Key }

func (s *Store) run(ctx context.Context, send sender, id idempotent.ID, args ...any) (view idempotent.View, applied bool, err error) {
	keys := []string{s.name(id)}
	cmd := redis.NewCmd(ctx, append([]any{"evalsha", script.Hash(), 1, keys[0]}, args...)...)
	cmd.SetFirstKeyPos(3)
	if err = send(ctx, cmd); redis.HasErrorPrefix(err, "NOSCRIPT") {
		cmd = script.Eval(ctx, s.client, keys, args...)
		err = cmd.Err()
	}
	if err != nil {
		return view, false, explain(err)
	}
	now, applied := cmd.Val().(int64)
	list, _ := cmd.Val().([]any)
	for _, item := range list {
		switch item := item.(type) {
		case int64:
			now = item
		case string:
			view.Record, err = decode(item, allParts)
		}
	}
	view.Now = time.UnixMilli(now)
	return view, applied, explain(err)
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("redisstore: %w", err)
}
