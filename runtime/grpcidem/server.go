package grpcidem

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/rpc"
)

// A Config holds what an annotation would. Only Scope, or Global, is required.
// Its fields are:
//
//	// Scope returns who owns the caller's keys, such as a tenant. The
//	// authentication that it relies on must come earlier in the chain.
//	Scope func(context.Context) (string, error)
//	// Global lets all callers share keys, and so each other's responses.
//	Global bool
//	// Methods are those to protect, as in "/shop.v1.OrderService/CreateOrder", or whole
//	// services, as in "shop.v1.OrderService". The default is every service but gRPC's
//	// own. A method whose idempotency_level is NO_SIDE_EFFECTS counts only if it is named.
//	Methods []string
//	// KeyField is the string field that holds the key. The default is "request_id".
//	// With "-", the key comes only from metadata.
//	KeyField string
//
//	Name      string             // op=; the default is "rpc"
//	Keyspace  string             // keyspace=
//	TTL       time.Duration      // ttl=
//	Timeout   time.Duration      // timeout=
//	Wait      time.Duration      // wait=
//	NoKeyRun  bool               // nokey=run
//	Rerun     bool               // unknown=rerun, for New
//	Isolation sql.IsolationLevel // isolation=, for NewTransactional
type Config = rpc.Config

// A Request is what an authorizer finds in Access.Request. Its fields are:
//
//	Method  string // as in "/shop.v1.OrderService/CreateOrder"
//	Message proto.Message
type Request = rpc.Request

// An Interceptor protects the methods of a server.
type Interceptor struct{ server *rpc.Server }

// New returns an interceptor under which a handler runs at most once for a key.
func New(store idempotent.Store, c Config, opts ...idempotent.Option) (*Interceptor, error) {
	return interceptor(rpc.Leased(store, c, Statuses, opts))
}

// NewTransactional returns an interceptor under which a handler's writes commit
// exactly once. The handler gets its transaction from [idempotent.TxFrom], or
// through a repository that is built on pgxhandle or sqlhandle.
func NewTransactional[TX any](store idempotent.TxStore[TX], c Config, opts ...idempotent.Option) (*Interceptor, error) {
	return interceptor(rpc.Transactional(store, c, Statuses, opts))
}

func interceptor(s *rpc.Server, err error) (*Interceptor, error) {
	if err != nil {
		return nil, fmt.Errorf("grpcidem: %w", err)
	}
	return &Interceptor{s}, nil
}

// Unary is a [grpc.UnaryServerInterceptor]. Put it last in the chain: a replay skips
// whatever comes after it.
func (i *Interceptor) Unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if !i.server.Protects(info.FullMethod) {
		return handler(ctx, req)
	}
	c := &call{ctx: ctx, request: req, handler: handler}
	switch replay, err := i.server.Serve(ctx, info.FullMethod, c); {
	case err != nil:
		return nil, Status(err)
	case replay != nil:
		return replay, nil
	}
	return c.response, nil
}

// Shutdown refuses new calls, and waits for running handlers or for ctx.
func (i *Interceptor) Shutdown(ctx context.Context) error { return i.server.Shutdown(ctx) }

// A call is an [rpc.Call].
type call struct {
	ctx               context.Context
	request, response any
	handler           grpc.UnaryHandler
}

func (c *call) Message() any { return c.request }

func (c *call) Header(name string) []string {
	return metadata.ValueFromIncomingContext(c.ctx, strings.ToLower(name))
}

func (c *call) SetHeader(name, value string) {
	_ = grpc.SetHeader(c.ctx, metadata.Pairs(name, value)) // fails only if the headers have gone
}

func (c *call) Handle(ctx context.Context) (_ any, err error) {
	c.response, err = c.handler(ctx, c.request)
	return c.response, err
}
