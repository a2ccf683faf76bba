// Package rpc is what the packages for gRPC and Connect share. It links neither.
package rpc

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/transport"
	"github.com/idemgen/idemgen/runtime/protobuf"
)

// A Config is documented by package grpcidem.
type Config struct {
	Scope    func(context.Context) (string, error)
	Global   bool
	Methods  []string
	KeyField string

	Name      string
	Keyspace  string
	TTL       time.Duration
	Timeout   time.Duration
	Wait      time.Duration
	NoKeyRun  bool
	Rerun     bool
	Isolation sql.IsolationLevel
}

// A Server protects the unary methods of its selection.
type Server struct {
	method   transport.Method[Request]
	selected *selection
	noKeyRun bool
}

// The earlier list is that of stored records which have no RequestID, and of all downstream keys.
func handler(statuses *gen.StatusReader) transport.Handler[Request] {
	return transport.Handler[Request]{Protobuf: protobuf.Support(), Run: run, Label: "Method", Earlier: [][]string{{"content", "method", "-request_id"}}, Statuses: []*gen.StatusReader{statuses}}
}

// Leased returns a server whose handlers run at most once for a key.
func Leased(store idempotent.Store, c Config, statuses *gen.StatusReader, opts []idempotent.Option) (*Server, error) {
	return newServer(c, func(o transport.Options) (transport.Method[Request], error) {
		return transport.Leased(store, o, handler(statuses), opts)
	})
}

// Transactional returns a server whose handlers find a transaction in their context.
func Transactional[TX any](store idempotent.TxStore[TX], c Config, statuses *gen.StatusReader, opts []idempotent.Option) (*Server, error) {
	return newServer(c, func(o transport.Options) (transport.Method[Request], error) {
		return transport.Transactional(store, o, handler(statuses), opts)
	})
}

func newServer(c Config, start func(transport.Options) (transport.Method[Request], error)) (s *Server, err error) {
	s = &Server{noKeyRun: c.NoKeyRun}
	if s.selected, err = newSelection(c.Methods, c.KeyField); err != nil {
		return nil, err
	}
	s.method, err = start(transport.Options{
		Scope: c.Scope, Global: c.Global, Name: cmp.Or(c.Name, "rpc"), Keyspace: c.Keyspace,
		TTL: c.TTL, Timeout: c.Timeout, Wait: c.Wait, NoKeyRun: c.NoKeyRun, Rerun: c.Rerun, Isolation: c.Isolation,
	})
	return s, err
}

// Protects reports whether calls of the method with that path go through [Server.Serve].
func (s *Server) Protects(path string) bool { return s.selected.find(path) != nil }

// Serve runs the call's handler or finds its stored outcome. replay is nil if the
// handler's own response is the answer. Any error is a Problem.
func (s *Server) Serve(ctx context.Context, path string, call Call) (replay proto.Message, err error) {
	x := &exchange{Call: call, method: s.selected.find(path), noKeyRun: s.noKeyRun}
	err = s.method.CallWith(ctx, x)
	return x.replay, err
}

// Shutdown refuses new calls, and waits for running handlers or for ctx.
func (s *Server) Shutdown(ctx context.Context) error { return s.method.Shutdown(ctx) }
