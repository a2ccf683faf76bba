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
	"sync/atomic"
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

	wake    chan struct{}
	busy    atomic.Int64
	more    atomic.Bool // the last look may have left work that is due
	backlog backlog
}

type method struct {
	gen.Resumable
	payload *payload.Codec
}

// New is a [gen.Background].
func New(config *gen.Config, e *engine.Engine) gen.Runner {
	r := &runner{config: config, engine: e, methods: map[string]*method{}, wake: make(chan struct{}, 1)}
	r.store, _ = e.Store.(storage.ResumeStore)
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
	if r.config.Workers > 0 {
		r.engine.Go(r.resumeDue)
	}
}

func (r *runner) hurry() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// resumeDue takes as much work as there are free workers, until Shutdown.
func (r *runner) resumeDue() {
	closing, tick := r.engine.Closing(), time.NewTicker(r.engine.Pace())
	defer tick.Stop()
	for failing := false; ; {
		if free := r.config.Workers - int(r.busy.Load()); free > 0 {
			err := r.takeDue(free)
			if err != nil && !failing && closing.Err() == nil {
				r.engine.Log(closing, slog.LevelWarn, "unfinished work cannot be looked for now", "", "", err)
			}
			failing = err != nil
		}
		select {
		case <-closing.Done():
			return
		case <-tick.C:
		case <-r.wake:
		}
	}
}

func (r *runner) takeDue(limit int) error {
	e := r.engine
	ctx, cancel := context.WithTimeout(e.Closing(), e.StoreTimeout)
	defer cancel()
	found, err := r.store.Due(ctx, storage.DueQuery{Operations: r.names, Limit: limit, Reserve: e.Reserve()})
	r.more.Store(len(found) == limit)
	r.busy.Add(int64(len(found)))
	for _, due := range found {
		e.Go(func() {
			// A method that hangs must not take a worker for good.
			done := sync.OnceFunc(func() {
				if r.busy.Add(-1); r.more.Load() {
					r.hurry()
				}
			})
			defer done()
			m := r.methods[due.View.Record.Operation]
			defer time.AfterFunc(m.Timeout+2*e.StoreTimeout, done).Stop()
			if err := r.resume(m, due); err != nil && e.Closing().Err() == nil {
				e.Log(e.Closing(), slog.LevelWarn, "a stored request could not be resumed now", m.Name, due.ID.Key, err)
			}
		})
	}
	if len(found) == limit && int(r.busy.Load()) < r.config.Workers {
		r.hurry()
	}
	return err
}
