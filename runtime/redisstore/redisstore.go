package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/internal/group"
	"github.com/idemgen/idemgen/runtime/storage"
)

var (
	//go:embed record.lua
	recordSource string
	//go:embed index.lua
	indexSource string

	recordScript = script{recordSource, redis.NewScript(recordSource).Hash()}
	indexScript  = script{indexSource, redis.NewScript(indexSource).Hash()}
)

type script struct{ source, hash string }

// scriptKeyPos is where the key is among the arguments of EVAL.
const scriptKeyPos = 3

// A Store is a [storage.Store] and a [storage.ResumeStore].
type Store struct {
	client         redis.UniversalClient
	cluster        *redis.ClusterClient // the client, if it is one
	batched, alone sender
	masters        sync.Map // by *redis.Client
	// New found that the command is refused.
	noInfo, noConfig atomic.Bool
	settings
}

type settings struct {
	prefix string

	allowEviction, allowNoAppends, allowUnsynced, allowUnreplicated bool
}

// An Option configures a [Store].
type Option func(*settings)

// WithPrefix sets the start of every Redis key. The default is "idem:".
func WithPrefix(prefix string) Option { return func(s *settings) { s.prefix = prefix } }

// AllowEviction accepts a server whose maxmemory-policy is not noeviction. When
// it evicts a record, a retry runs the method again.
func AllowEviction() Option { return func(s *settings) { s.allowEviction = true } }

// AllowNoAppendOnlyFile accepts a server that keeps no append-only file. When it
// restarts, retries run their methods again. It includes [AllowUnsyncedWrites].
func AllowNoAppendOnlyFile() Option { return func(s *settings) { s.allowNoAppends = true } }

// AllowUnsyncedWrites accepts a server that has no replica and replies before a write
// is on its disk, as with Redis's default of appendfsync everysec. When its machine
// loses power, retries of the latest calls run their methods again.
func AllowUnsyncedWrites() Option { return func(s *settings) { s.allowUnsynced = true } }

// AllowUnreplicatedWrites does not wait for replicas, as on a server that refuses
// WAIT. After a failover, retries of the latest calls run their methods again.
func AllowUnreplicatedWrites() Option { return func(s *settings) { s.allowUnreplicated = true } }

// New returns a store on client, which must be a [*redis.Client] or a
// [*redis.ClusterClient], and stays the caller's to close. It refuses servers that
// may forget a record. Set the client's ContextTimeoutEnabled, or a silent server
// holds each call for the client's ReadTimeout instead of the wrapper's store timeout.
func New(ctx context.Context, client redis.UniversalClient, opts ...Option) (*Store, error) {
	s := &Store{client: client, settings: settings{prefix: "idem:"}}
	for _, opt := range opts {
		opt(&s.settings)
	}
	switch client := client.(type) {
	case *redis.Client:
		s.batched = sendInGroups(client)
		s.alone = func(ctx context.Context, r *request) error { return sendAlone(ctx, client, r) }
	case *redis.ClusterClient:
		// No batches, in which one slow node would hold up the others' keys.
		s.cluster, s.batched, s.alone = client, s.sendToCluster, s.sendToCluster
	case nil:
		return nil, errors.New("redisstore: the client is nil")
	case *redis.Ring:
		return nil, errors.New("redisstore: a Ring moves keys to another shard when one is down, which would run their methods again; use a cluster")
	default:
		return nil, fmt.Errorf("redisstore: a %T hides which servers hold the records; pass the *redis.Client or *redis.ClusterClient inside it", client)
	}
	if err := s.checkServers(ctx); err != nil {
		return nil, explain(err)
	}
	return s, nil
}

// Get implements [storage.Store].
func (s *Store) Get(ctx context.Context, id storage.ID) (storage.View, error) {
	view, _, err := s.run(ctx, s.batched, 0, s.keys(id), "get")
	if err == nil {
		err = s.confirm(ctx, id, view)
	}
	return view, explain(err)
}

// Peek implements [storage.PeekStore].
func (s *Store) Peek(ctx context.Context, id storage.ID) (storage.View, error) {
	view, err := s.finished(ctx, id)
	if err == nil {
		err = s.confirm(ctx, id, view)
	}
	return view, explain(err)
}

// Swap implements [storage.Store].
func (s *Store) Swap(ctx context.Context, w storage.Write) (storage.View, bool, error) {
	view, ok, err := s.trySwap(ctx, w)
	if err == nil && !ok {
		err = explain(s.confirm(ctx, w.ID, view))
	}
	return view, ok, err
}

func (s *Store) trySwap(ctx context.Context, w storage.Write) (storage.View, bool, error) {
	m, count, err := s.masterOf(ctx, s.name(w.ID))
	if err != nil {
		return storage.View{}, false, explain(storage.NotSent(err))
	}
	if count.shortage != nil && w.Expect == 0 {
		// A claim could not be confirmed, but the key may already have a record.
		view, _, err := s.run(ctx, s.batched, 0, s.keys(w.ID), "get")
		if err == nil && view.Record == nil {
			err = count.shortage
		}
		return view, false, explain(storage.NotSent(err))
	}
	write := s.write
	if w.Resumable && s.cluster != nil {
		write = s.writeAfterEntry
	}
	view, ok, err := write(ctx, w, count.needed)
	if err != nil {
		m.count.Store(nil) // so the next write first finds out whether it can be sent
	}
	return view, ok, explain(err)
}

func (s *Store) write(ctx context.Context, w storage.Write, replicas int) (storage.View, bool, error) {
	keys := s.keys(w.ID)
	if w.Resumable {
		keys = append(keys, s.sets(w.Record.Operation)...)
	}
	return s.swap(ctx, w, replicas, keys)
}

func (s *Store) swap(ctx context.Context, w storage.Write, replicas int, keys []string, deadline ...any) (storage.View, bool, error) {
	var expect []byte
	if w.Expect != 0 {
		expect = token(w.Expect)
	}
	r := w.Record
	value, send := encode(&r), s.batched
	if len(value) > group.MaxBytes {
		send = s.alone
	}
	view, applied, err := s.run(ctx, send, replicas, keys, append([]any{"swap", expect, w.TTL.Milliseconds(), value}, deadline...)...)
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
func (s *Store) finished(ctx context.Context, id storage.ID) (storage.View, error) {
	cmd := redis.NewStringCmd(ctx, "getex", s.name(id))
	err := s.batched(ctx, &request{cmd: cmd})
	if errors.Is(err, redis.Nil) {
		return storage.View{}, nil
	}
	var r *storage.Record
	if err == nil {
		r, err = decode(cmd.Val())
	}
	if err != nil || !r.State.Final() {
		return storage.View{}, err
	}
	return storage.View{Record: r, Now: r.UpdatedAt}, nil
}

// Renew implements [storage.Store]. It does not queue for a batch or wait
// for replicas, because a running method depends on it.
func (s *Store) Renew(ctx context.Context, id storage.ID, owner int64, lease time.Duration) (bool, error) {
	_, applied, err := s.run(ctx, s.alone, 0, s.keys(id), "renew", token(owner), lease.Milliseconds())
	if applied && lease <= 0 {
		err = s.lapse(ctx, id)
	}
	return applied, explain(err)
}

// Sweep implements [storage.Store]. Redis deletes expired records by itself, so
// this only lets an idle store learn of a new replica.
func (s *Store) Sweep(ctx context.Context, _ int) (int, error) { return 0, explain(s.countAll(ctx)) }

// name returns the Redis key. An encoded scope has no "|".
func (s *Store) name(id storage.ID) string { return s.prefix + id.Scope + "|" + id.Key }

func (s *Store) keys(id storage.ID) []string { return []string{s.name(id)} }

// eval runs the script. A reply that is a number stands for a write, which fails
// unless that many replicas have it.
func (c script) eval(ctx context.Context, send sender, replicas int, keys []string, args ...any) (cmd *redis.Cmd, err error) {
	var r *request
	eval := func(verb, code string) error {
		all := append(make([]any, 0, scriptKeyPos+len(keys)+len(args)), verb, code, len(keys))
		for _, key := range keys {
			all = append(all, key)
		}
		cmd = redis.NewCmd(ctx, append(all, args...)...)
		cmd.SetFirstKeyPos(scriptKeyPos)
		r = &request{cmd: cmd, replicas: replicas}
		return send(ctx, r)
	}
	if err = eval("evalsha", c.hash); redis.HasErrorPrefix(err, "NOSCRIPT") {
		// The client may have sent it before, to a server that ran it.
		if err = eval("eval", c.source); errors.Is(err, storage.ErrNotSent) {
			err = errors.New(err.Error())
		}
	}
	if err != nil {
		return nil, err
	}
	if _, wrote := cmd.Val().(int64); wrote && r.unconfirmed != nil {
		return nil, r.unconfirmed
	}
	return cmd, nil
}

// run runs the script of a record.
func (s *Store) run(ctx context.Context, send sender, replicas int, keys []string, args ...any) (view storage.View, applied bool, err error) {
	reply, err := recordScript.eval(ctx, send, replicas, keys, args...)
	if err != nil {
		return view, false, err
	}
	if now, applied := reply.Val().(int64); applied {
		return storage.View{Now: time.UnixMilli(now)}, true, nil
	}
	list, err := reply.Slice()
	for _, item := range list {
		switch item := item.(type) {
		case int64:
			view.Now = time.UnixMilli(item)
		case string:
			view.Record, err = decode(item)
		}
	}
	return view, false, err
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("redisstore: %w", err)
}
