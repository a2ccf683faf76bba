package pgstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/puddle/v2"

	"github.com/idemgen/idemgen/runtime/internal/group"
	"github.com/idemgen/idemgen/runtime/storage"
)

// records is what the three kinds of store share: their databases.
type records struct {
	names     names
	pick      func(ctx context.Context, scope string) (*database, error)
	only      *database // unless the store is ByScope
	databases sync.Map  // those picked so far, as values
	pools     poolList
}

func newRecords(opts []Option) *records {
	r := new(records)
	for _, opt := range opts {
		opt(r)
	}
	return r
}

func onOne(p pool, opts []Option) *records {
	r := newRecords(opts)
	d := r.newDatabase(p)
	r.only, r.pick = d, func(context.Context, string) (*database, error) { return d, nil }
	r.databases.Store(d, d)
	return r
}

func (r *records) newDatabase(p pool) *database {
	d := &database{pool: p, names: &r.names}
	d.front = group.NewFront(d, p.capacity().Grouped)
	return d
}

// shuffled returns the databases in a new order, so that none is always served last.
func (r *records) shuffled() (all []*database) {
	for _, value := range r.databases.Range {
		d, _ := value.(*database)
		all = append(all, d)
	}
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// each calls fn for every database. A ByScope store forgets one whose pool has been
// closed, and that is no fault.
func (r *records) each(fn func(*database) error) (faults error) {
	for _, d := range r.shuffled() {
		if err := fn(d); r.only == nil && errors.Is(err, puddle.ErrClosedPool) {
			r.databases.Delete(d.capacity().Pool)
		} else {
			faults = errors.Join(faults, err)
		}
	}
	return faults
}

const listEvery = time.Minute

// A poolList is the function of [WithPools].
type poolList struct {
	sync.Mutex
	list   func(context.Context) ([]*pgxpool.Pool, error)
	listed time.Time
}

// WithPools tells a [ByScope] store all of its pools, so that work in the background is
// finished even for a tenant that sends nothing. list returns the same pools as pick does. It
// is called once a minute while a wrapper has workers.
func WithPools(list func(context.Context) ([]*pgxpool.Pool, error)) Option {
	return func(r *records) { r.pools.list = list }
}

// IsSplit implements [storage.SplitStore].
func (r *records) IsSplit() bool { return r.only == nil }

// Databases implements [storage.SplitStore].
func (r *records) Databases(ctx context.Context) (all []storage.ResumeStore, _ error) {
	err := r.listPools(ctx)
	for _, d := range r.shuffled() {
		all = append(all, d)
	}
	return all, explain(err)
}

// DatabaseOf implements [storage.SplitStore].
func (r *records) DatabaseOf(ctx context.Context, scope string) (storage.ResumeStore, error) {
	d, err := r.pick(ctx, scope)
	if err != nil {
		return nil, explain(err)
	}
	return d, nil
}

func (r *records) listPools(ctx context.Context) error {
	l := &r.pools
	l.Lock()
	defer l.Unlock()
	if l.list == nil || time.Since(l.listed) < listEvery {
		return nil
	}
	pools, err := l.list(ctx)
	if err != nil {
		return fmt.Errorf("WithPools: %w", err)
	}
	l.listed = time.Now()
	for _, pool := range pools {
		if pool != nil {
			r.databaseOn(pool)
		}
	}
	return nil
}

func (r *records) databaseOn(pool *pgxpool.Pool) *database {
	known, _ := r.databases.Load(pool)
	if known == nil {
		known, _ = r.databases.LoadOrStore(pool, r.newDatabase(newPgxPool(pool)))
	}
	d, _ := known.(*database)
	return d
}
