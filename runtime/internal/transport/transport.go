// Package transport makes the one method through which middleware or an interceptor
// protects code that has no annotations.
package transport

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// Options hold what an annotation would.
type Options struct {
	Scope              func(context.Context) (string, error)
	Global             bool
	Name, Keyspace     string
	TTL, Timeout, Wait time.Duration
	NoKeyRun, Rerun    bool
	Isolation          sql.IsolationLevel
}

// A Handler is the code to protect. Decode is nil unless it is served over HTTP.
type Handler[R any] struct {
	Run      func(context.Context, R) (idempotent.Response, error)
	Decode   func(*http.Request) (R, error)
	Protobuf gen.Protobuf
	Label    string     // as label=
	Earlier  [][]string // as in [gen.Operation]
	Statuses []*gen.StatusReader
}

// A Method is started, and its Wrapper must be shut down.
type Method[R any] struct {
	*gen.Wrapper
	*gen.Method[R, idempotent.Response]
}

// Leased returns a method under which h runs at most once for a key.
func Leased[R any](store idempotent.Store, o Options, h Handler[R], opts []idempotent.Option) (Method[R], error) {
	if o.Isolation != sql.LevelDefault {
		return Method[R]{}, errors.New("Config.Isolation needs NewTransactional")
	}
	w := gen.NewWrapper(store, opts...)
	return Method[R]{w, gen.Leased(w, operation(o, h), h.Run)}.start(o)
}

// Transactional returns a method under which h finds a transaction in its context.
func Transactional[TX, R any](store idempotent.TxStore[TX], o Options, h Handler[R], opts []idempotent.Option) (Method[R], error) {
	if o.Rerun {
		return Method[R]{}, errors.New("Config.Rerun is not for transactional handlers, whose outcome is always known")
	}
	w, op := gen.NewWrapper(store, opts...), operation(o, h)
	op.TxInContext = true
	return Method[R]{w, gen.Transactional(w, store, op, func(ctx context.Context, _ TX, req R) (idempotent.Response, error) {
		return h.Run(ctx, req)
	})}.start(o)
}

func operation[R any](o Options, h Handler[R]) gen.Operation[R, idempotent.Response] {
	op := gen.Operation[R, idempotent.Response]{
		Protobuf: h.Protobuf, Name: o.Name, Keyspace: o.Keyspace, TTL: o.TTL, Timeout: o.Timeout, Wait: o.Wait,
		NoKeyRun: o.NoKeyRun, Rerun: o.Rerun, Isolation: o.Isolation, Decode: h.Decode, Label: h.Label, Earlier: h.Earlier, Statuses: h.Statuses,
	}
	if !o.Global {
		op.Scopes = []gen.Scope{{Name: "scope", Value: o.Scope}}
	}
	return op
}

func (m Method[R]) start(o Options) (Method[R], error) {
	if o.Global == (o.Scope != nil) {
		return m, errors.New("set either Config.Scope or Config.Global")
	}
	if min(o.TTL, o.Timeout, o.Wait) < 0 {
		return m, errors.New("a duration is negative")
	}
	return m, m.Start()
}
