package pgstore

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/storage"
)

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
	return func(n *names) { n.pools.list = list }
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
	l := &r.names.pools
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
