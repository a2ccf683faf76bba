// Package redisstore keeps records in Redis or Valkey, on one node or a cluster.
// It serves leased methods only: a first request costs two round trips, and a
// replay one.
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
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// Reads go through the script too: it brings the server's time with the record,
// and keeps them off replicas and client-side caches.
//
//go:embed record.lua
var source string

var script = redis.NewScript(source)

// A Store is an [idempotent.Store].
type Store struct {
	client redis.UniversalClient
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
// servers that may forget a record.
func New(ctx context.Context, client redis.UniversalClient, opts ...Option) (*Store, error) {
	s := &Store{client: client, settings: settings{prefix: "idem:"}}
	for _, opt := range opts {
		opt(&s.settings)
	}
	if err := s.checkServers(ctx); err != nil {
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	return s, nil
}

// Get implements [idempotent.Store].
func (s *Store) Get(ctx context.Context, id idempotent.ID) (idempotent.View, error) {
	a, err := s.run(ctx, id, "get")
	if err != nil {
		return idempotent.View{}, err
	}
	return a.view()
}

// Swap implements [idempotent.Store].
func (s *Store) Swap(ctx context.Context, w idempotent.Write) (idempotent.View, bool, error) {
	r := w.Record
	var created int64
	if !r.CreatedAt.IsZero() {
		created = r.CreatedAt.UnixMilli()
	}
	a, err := s.run(ctx, w.ID, "swap", w.Expect, w.TTL.Milliseconds(), created,
		string(r.State), r.Revision, r.Owner, r.Operation, r.Hash, r.Label, r.Status, r.Body, r.Detail)
	if err != nil {
		return idempotent.View{}, false, err
	}
	if !a.applied {
		view, err := a.view()
		return view, false, err
	}
	if created == 0 {
		r.CreatedAt = a.now
	}
	r.UpdatedAt, r.ExpiresAt = a.now, a.now.Add(w.TTL.Truncate(time.Millisecond))
	return idempotent.View{Record: &r, Now: a.now}, true, nil
}

// Renew implements [idempotent.Store].
func (s *Store) Renew(ctx context.Context, id idempotent.ID, owner int64, lease time.Duration) (bool, error) {
	a, err := s.run(ctx, id, "renew", owner, lease.Milliseconds())
	return a.applied, err
}

// Sweep implements [idempotent.Store]. Redis deletes expired records by itself.
func (s *Store) Sweep(context.Context, int) (int, error) { return 0, nil }

// An answer is what the script returns.
type answer struct {
	applied bool
	now     time.Time
	fields  []string // of the record, in the script's order; none if it was not read
}

const recordFields = 12

func (s *Store) run(ctx context.Context, id idempotent.ID, args ...any) (answer, error) {
	// An encoded scope has no "|".
	reply, err := script.Run(ctx, s.client, []string{s.prefix + id.Scope + "|" + id.Key}, args...).StringSlice()
	if err != nil {
		return answer{}, fmt.Errorf("redisstore: %w", err)
	}
	now, err := strconv.ParseInt(reply[1], 10, 64)
	return answer{applied: reply[0] == "1", now: time.UnixMilli(now), fields: reply[2:]}, err
}

func (a answer) view() (idempotent.View, error) {
	f := a.fields
	if len(f) == 0 {
		return idempotent.View{}, nil
	}
	if len(f) != recordFields {
		return idempotent.View{}, errors.New("redisstore: the key holds something other than a record")
	}
	var err error
	number := func(text string) int64 {
		n, parseErr := strconv.ParseInt(text, 10, 64)
		err = errors.Join(err, parseErr)
		return n
	}
	r := &idempotent.Record{
		State: idempotent.State(f[0]), Revision: number(f[1]), Owner: number(f[2]), Operation: f[3], Hash: []byte(f[4]),
		Label: f[5], Status: int(number(f[6])), Body: []byte(f[7]), Detail: []byte(f[8]),
		CreatedAt: time.UnixMilli(number(f[9])), UpdatedAt: time.UnixMilli(number(f[10])), ExpiresAt: time.UnixMilli(number(f[11])),
	}
	return idempotent.View{Record: r, Now: a.now}, err
}
