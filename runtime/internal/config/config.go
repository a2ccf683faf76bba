// Package config holds what the options of package idempotent set.
package config

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/httpx"
	"github.com/idemgen/idemgen/runtime/internal/identity"
	"github.com/idemgen/idemgen/runtime/internal/problem"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A Config is one wrapper's. Access and Event are the types of package idempotent,
// which imports this one.
type Config[Access, Event any] struct {
	Engine              engine.Config
	HTTP                httpx.Config
	Errors              problem.Table
	HashSecrets         []identity.Secret
	Workers, MaxBacklog int
	Protobuf            Protobuf // for methods that have none of their own
	AllowUnknown        bool
	Authorize           func(context.Context, Access) error
	ResumeContext       func(context.Context, Access) (context.Context, error)
	ValidateKey         func(string) error
	Observe             func(context.Context, string) (context.Context, func(Event))
}

// Protobuf is all that a method needs to work with messages. runtime/protobuf has the only one.
type Protobuf interface {
	codec.Protobuf
	// WithSchema makes the hash of a request say which fields of its messages were known.
	WithSchema(id *identity.Identity, request any) engine.Hash
}

// New applies options to the defaults, and returns all that is wrong with them.
func New[Access, Event any, Option ~func(*Config[Access, Event]) error](store storage.Store, options []Option) (c *Config[Access, Event], err error) {
	c = &Config[Access, Event]{
		Engine: engine.Config{Store: store, MaxRunning: 256, MaxResumes: 25,
			MaxStored: 1 << 20, StoreTimeout: 10 * time.Second, SweepInterval: time.Minute},
		HTTP: httpx.Config{MaxRequest: 1 << 20}, Workers: 16, MaxBacklog: 10_000,
	}
	if v := reflect.ValueOf(store); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		err = errors.New("the store is nil")
	}
	for _, option := range options {
		err = errors.Join(err, option(c))
	}
	return c, err
}

// InOrder is the key of the context's mark from idempotent.InOrder.
type InOrder struct{}
