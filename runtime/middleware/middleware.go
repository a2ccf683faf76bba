package middleware

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/transport"
)

// A Config holds what an annotation would. Only Scope, or Global, is required.
type Config struct {
	// Scope returns who owns the caller's keys, such as a tenant. The
	// authentication that it relies on must run before this middleware.
	Scope func(context.Context) (string, error)
	// Global lets all callers share keys, and so each other's responses.
	Global bool
	// ImplicitOK takes a handler that writes nothing to have answered 200. By
	// default that is an error, because it is also how a failure looks in a
	// framework that writes errors further out, as echo does.
	ImplicitOK bool
	// RealStatus is for a service that sends its errors as 200, with the true status
	// in the body. What it returns decides the outcome in place of the status that
	// was written, and counts as 500 unless it is from 200 to 599. The response is
	// sent and stored as it was written.
	RealStatus func(status int, header http.Header, body []byte) int

	Name      string             // op=; the default is "http"
	Keyspace  string             // keyspace=
	TTL       time.Duration      // ttl=
	Timeout   time.Duration      // timeout=
	Wait      time.Duration      // wait=
	NoKeyRun  bool               // nokey=run
	Rerun     bool               // unknown=rerun, for [New]
	Isolation sql.IsolationLevel // isolation=, for [NewTransactional]
}

// A Middleware protects the handlers that it wraps.
type Middleware struct{ method transport.Method[Request] }

// New returns middleware under which a handler runs at most once for a key.
func New(store idempotent.Store, c Config, opts ...idempotent.Option) (*Middleware, error) {
	return middleware(transport.Leased(store, c.options(), c.handler(), opts))
}

// NewTransactional returns middleware under which a handler's writes commit
// exactly once. The handler gets its transaction from [idempotent.TxFrom], or
// through a repository that is built on pgxhandle or sqlhandle.
func NewTransactional[TX any](store idempotent.TxStore[TX], c Config, opts ...idempotent.Option) (*Middleware, error) {
	return middleware(transport.Transactional(store, c.options(), c.handler(), opts))
}

func (c Config) options() transport.Options {
	return transport.Options{
		Name: cmp.Or(c.Name, "http"), Keyspace: c.Keyspace, Scope: c.Scope, Global: c.Global,
		TTL: c.TTL, Timeout: c.Timeout, Wait: c.Wait, NoKeyRun: c.NoKeyRun, Rerun: c.Rerun, Isolation: c.Isolation,
	}
}

func (c Config) handler() transport.Handler[Request] {
	return transport.Handler[Request]{Run: c.runNext, Decode: Decode}
}

func middleware(m transport.Method[Request], err error) (*Middleware, error) {
	if err != nil {
		return nil, fmt.Errorf("middleware: %w", err)
	}
	return &Middleware{m}, nil
}

type nextKey struct{}

func (c Config) runNext(ctx context.Context, req Request) (idempotent.Response, error) {
	next, _ := ctx.Value(nextKey{}).(http.Handler)
	resp, err := run(ctx, req, next.ServeHTTP, c.ImplicitOK)
	if c.RealStatus != nil && err == nil && !resp.Unused {
		resp.RealStatus = cmp.Or(c.RealStatus(resp.Status, idempotent.ResponseHeader(ctx), resp.Body), http.StatusInternalServerError)
	}
	return resp, err
}

// Wrap protects next. GET, HEAD, OPTIONS and TRACE requests go straight to it.
func (m *Middleware) Wrap(next http.Handler) http.Handler {
	protected := m.method.Handler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
			next.ServeHTTP(w, r)
		default:
			protected.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), nextKey{}, next)))
		}
	})
}

// StatusHandler tells a client where its key stands.
func (m *Middleware) StatusHandler() http.Handler { return m.method.StatusHandler() }

// Shutdown refuses new requests, and waits for running handlers or for ctx.
func (m *Middleware) Shutdown(ctx context.Context) error { return m.method.Shutdown(ctx) }
