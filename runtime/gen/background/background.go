// Package background finishes stored requests with no caller: those of unknown=resume
// and async=true. Generated code passes [New] to the methods that have either.
package background

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/payload"
	"github.com/idemgen/idemgen/runtime/internal/problem"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A runner is one wrapper's.
type runner struct {
	config  *gen.Config
	engine  *engine.Engine
	store   storage.ResumeStore
	methods map[string]*method
	names   []string // of the methods
	async   []string

	only      *database          // unless the store is split
	split     storage.SplitStore // if it is
	databases sync.Map           // of *database, by its store

	undos       sync.Map        // a *storage.Write for each transactional attempt, which takes it back
	interrupted context.Context // done once Shutdown has run out of time
	interrupt   context.CancelFunc
}

type method struct {
	gen.Resumable
	payload *payload.Codec
}

// New is a [gen.Background].
func New(config *gen.Config, e *engine.Engine) gen.Runner {
	r := &runner{config: config, engine: e, methods: map[string]*method{}}
	r.store, _ = e.Store.(storage.ResumeStore)
	r.interrupted, r.interrupt = context.WithCancel(context.Background())
	if split, ok := e.Store.(storage.SplitStore); ok && split.IsSplit() {
		r.split = split
	} else {
		r.only = r.newDatabase(r.store)
	}
	return r
}

func (r *runner) Add(resumable gen.Resumable) (_ gen.Encoder, faults error) {
	m := &method{Resumable: resumable}
	m.payload, faults = payload.New(m.Request, m.Codec)
	if r.methods[m.Name], r.names = m, append(r.names, m.Name); m.Policy.Async {
		m.Accept, r.async = r.accept, append(r.async, m.Name)
	}
	if r.store == nil {
		faults = errors.Join(faults, fmt.Errorf("unknown=resume and async=true need a storage.ResumeStore, and a %T is none", r.engine.Store))
	}
	if len(m.Secrets) > 0 && r.engine.Keys == nil {
		faults = errors.Join(faults, fmt.Errorf("its request is stored, and %s looks like a secret; pass WithSealing", strings.Join(m.Secrets, ", ")))
	}
	if r.config.ResumeContext == nil && r.config.Workers > 0 && slices.ContainsFunc(m.Scopes, func(s gen.Scope) bool { return s.Field == "" }) {
		faults = errors.Join(faults, errors.New("it can run in the background, where no caller's context has its scope; pass WithResumeContext"))
	}
	return func(request reflect.Value) ([]byte, *problem.Problem) {
		data, err := m.payload.Marshal(request)
		switch limit := r.engine.MaxStored; {
		case err != nil:
			return nil, problem.Saying(contract.RequestInvalid, fmt.Errorf("the request cannot be stored: %w", err))
		case len(data) > limit:
			return nil, problem.Saying(contract.TooLarge, fmt.Errorf("the request is stored until it is done, and is larger than the limit of %d bytes", limit))
		}
		return data, nil
	}, faults
}

func (r *runner) Start() {
	switch {
	case r.config.Workers == 0:
	case r.split == nil:
		r.engine.Go(func() { r.poll(r.only.wake, r.only.look) })
	default:
		r.engine.Go(func() { r.poll(nil, r.findDatabases) })
	}
}

// poll calls look once a pace, and when it is woken, until Shutdown.
func (r *runner) poll(wake <-chan struct{}, look func() error) {
	closing, tick := r.engine.Closing(), time.NewTicker(r.engine.Pace())
	defer tick.Stop()
	for failing := false; closing.Err() == nil; {
		err := look()
		if err != nil && !failing && closing.Err() == nil {
			r.engine.Log(closing, slog.LevelWarn, "unfinished work cannot be looked for now", "", "", err)
		}
		failing = err != nil
		select {
		case <-closing.Done():
		case <-tick.C:
		case <-wake:
		}
	}
}

func (r *runner) findDatabases() error {
	ctx, cancel := context.WithTimeout(r.engine.Closing(), r.engine.StoreTimeout)
	defer cancel()
	stores, err := r.split.Databases(ctx)
	for _, store := range stores {
		r.cover(store)
	}
	return err
}

func (r *runner) databaseOf(ctx context.Context, scope string) (*database, error) {
	if r.split == nil {
		return r.only, nil
	}
	store, err := r.split.DatabaseOf(ctx, scope)
	if err != nil {
		return nil, err
	}
	return r.cover(store), nil
}

// cover starts to look for work in one database of a split store, unless it has.
func (r *runner) cover(store storage.ResumeStore) *database {
	value, known := r.databases.Load(store)
	if !known {
		value, known = r.databases.LoadOrStore(store, r.newDatabase(store))
	}
	d, _ := value.(*database)
	if !known && r.config.Workers > 0 {
		r.engine.Go(func() { r.poll(d.wake, d.look) })
	}
	return d
}
