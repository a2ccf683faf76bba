package rpc_test

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"connectrpc.com/connect"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	pb "github.com/idemgen/idemgen/internal/testproto"
	"github.com/idemgen/idemgen/runtime/connectidem"
	"github.com/idemgen/idemgen/runtime/grpcidem"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/rpc"
)

const (
	service = "idemgen.test.Payments"
	pay     = "/" + service + "/Pay"
	refund  = "/" + service + "/Refund"
	tip     = "/" + service + "/Tip"
	balance = "/" + service + "/Balance"
	watch   = "/" + service + "/Watch"
)

type handler func(ctx context.Context, req proto.Message) (*pb.Receipt, error)

// A reply is what a client got.
type reply struct {
	receipt *pb.Receipt
	err     error
	status  *spb.Status
	header  func(name string) string
}

func (r reply) code() codes.Code { return codes.Code(r.status.GetCode()) }
func (r reply) replayed() bool   { return r.header("idempotent-replayed") == "true" }

// A caller takes headers as name, value, name, value.
type caller func(ctx context.Context, path string, req proto.Message, headers ...string) reply

// A protection is what an interceptor is made from. A nil one is none.
type protection struct {
	store         idempotent.TxStore[*sql.Tx]
	transactional bool
	config        rpc.Config
	opts          []idempotent.Option
}

// A library is a real server and a real client, on loopback.
type library struct {
	name   string
	serve  func(t testing.TB, p *protection, h handler) (address string)
	dial   func(t testing.TB, address string, c *rpc.ClientConfig) caller
	fail   func(c codes.Code, message string, details ...proto.Message) error
	own    func(error) error
	status func(error) error
}

var libraries = []library{
	{"grpc", serveGRPC, dialGRPC, grpcError, grpcidem.Own, grpcidem.Status},
	{"connect", serveConnect, dialConnect, connectError, connectidem.Own, connectidem.Error},
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type tenantKey struct{}

func tenant(ctx context.Context) (string, error) {
	name, _ := ctx.Value(tenantKey{}).(string)
	return name, nil
}

func signIn(ctx context.Context, names []string) context.Context {
	return context.WithValue(ctx, tenantKey{}, append(names, "acme")[0])
}

func grpcError(c codes.Code, message string, details ...proto.Message) error {
	s := &spb.Status{Code: int32(c), Message: message}
	for _, d := range details {
		packed, _ := anypb.New(d)
		s.Details = append(s.Details, packed)
	}
	return status.ErrorProto(s)
}

func serveGRPC(t testing.TB, p *protection, h handler) string {
	chain := []grpc.UnaryServerInterceptor{func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		return next(signIn(ctx, metadata.ValueFromIncomingContext(ctx, "tenant")), req)
	}}
	if p != nil {
		construct := func() (*grpcidem.Interceptor, error) { return grpcidem.New(p.store, p.config, p.opts...) }
		if p.transactional {
			construct = func() (*grpcidem.Interceptor, error) { return grpcidem.NewTransactional(p.store, p.config, p.opts...) }
		}
		i, err := construct()
		must(t, err)
		t.Cleanup(func() { must(t, i.Shutdown(context.Background())) })
		chain = append(chain, i.Unary)
	}
	desc := &grpc.ServiceDesc{ServiceName: service, Streams: []grpc.StreamDesc{{StreamName: "Watch", ServerStreams: true, Handler: func(_ any, s grpc.ServerStream) error {
		receipt, err := h(s.Context(), nil)
		return errors.Join(err, s.SendMsg(receipt))
	}}}}
	for name, example := range map[string]proto.Message{"Pay": &pb.PayRequest{}, "Refund": &pb.PayRequest{}, "Tip": &pb.TipRequest{}, "Balance": &pb.TipRequest{}, "Undeclared": &pb.TipRequest{}} {
		info := &grpc.UnaryServerInfo{FullMethod: "/" + service + "/" + name}
		desc.Methods = append(desc.Methods, grpc.MethodDesc{MethodName: name, Handler: func(_ any, ctx context.Context, read func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			req := proto.Clone(example)
			if err := read(req); err != nil {
				return nil, err
			}
			return intercept(ctx, req, info, func(ctx context.Context, _ any) (any, error) { return h(ctx, req) })
		}})
	}
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(chain...))
	server.RegisterService(desc, nil)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func dialGRPC(t testing.TB, address string, c *rpc.ClientConfig) caller {
	opts := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	if c != nil {
		interceptor, err := grpcidem.NewClientInterceptor(*c)
		must(t, err)
		opts = append(opts, grpc.WithUnaryInterceptor(interceptor))
	}
	conn, err := grpc.NewClient("passthrough:///"+address, opts...)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return func(ctx context.Context, path string, req proto.Message, headers ...string) (r reply) {
		var header metadata.MD
		if r.receipt = new(pb.Receipt); len(headers) > 0 {
			ctx = metadata.AppendToOutgoingContext(ctx, headers...)
		}
		if path == watch {
			stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, path)
			must(t, err)
			r.err = stream.RecvMsg(r.receipt)
		} else {
			r.err = conn.Invoke(ctx, path, req, r.receipt, grpc.Header(&header))
		}
		r.status, r.header = status.Convert(r.err).Proto(), func(name string) string { return append(header.Get(name), "")[0] }
		return r
	}
}

func connectError(c codes.Code, message string, details ...proto.Message) error {
	e := connect.NewError(connect.Code(c), errors.New(message))
	for _, d := range details {
		detail, _ := connect.NewErrorDetail(d)
		e.AddDetail(detail)
	}
	return e
}

func unary[R any](mux *http.ServeMux, path string, h handler, opts []connect.HandlerOption) {
	mux.Handle(path, connect.NewUnaryHandler(path, func(ctx context.Context, req *connect.Request[R]) (*connect.Response[pb.Receipt], error) {
		message, _ := req.Any().(proto.Message)
		receipt, err := h(ctx, message)
		if err != nil {
			return nil, err
		}
		res := connect.NewResponse(receipt)
		res.Header().Set("Handled", "true")
		return res, nil
	}, opts...))
}

func serveConnect(t testing.TB, p *protection, h handler) string {
	var opts []connect.HandlerOption
	if p != nil {
		construct := func() (*connectidem.Interceptor, error) { return connectidem.New(p.store, p.config, p.opts...) }
		if p.transactional {
			construct = func() (*connectidem.Interceptor, error) {
				return connectidem.NewTransactional(p.store, p.config, p.opts...)
			}
		}
		i, err := construct()
		must(t, err)
		t.Cleanup(func() { must(t, i.Shutdown(context.Background())) })
		opts = append(opts, connect.WithInterceptors(i))
	}
	mux := http.NewServeMux()
	unary[pb.PayRequest](mux, pay, h, opts)
	unary[pb.PayRequest](mux, refund, h, opts)
	unary[pb.TipRequest](mux, tip, h, opts)
	unary[pb.TipRequest](mux, balance, h, opts)
	unary[pb.TipRequest](mux, "/"+service+"/Undeclared", h, opts)
	mux.Handle(watch, connect.NewServerStreamHandler(watch, func(ctx context.Context, _ *connect.Request[pb.TipRequest], s *connect.ServerStream[pb.Receipt]) error {
		receipt, err := h(ctx, nil)
		return errors.Join(err, s.Send(receipt))
	}, opts...))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mux.ServeHTTP(w, r.WithContext(signIn(r.Context(), r.Header.Values("Tenant"))))
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true) // for grpc-go's client
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func callConnect[R any](ctx context.Context, c *connect.Client[R, pb.Receipt], stream bool, message *R, headers []string) (r reply) {
	req := connect.NewRequest(message)
	for i := 0; i < len(headers); i += 2 {
		req.Header().Add(headers[i], headers[i+1])
	}
	if stream {
		s, err := c.CallServerStream(ctx, req)
		if err == nil && !s.Receive() {
			err = errors.Join(io.EOF, s.Err())
		}
		return reply{receipt: s.Msg(), err: errors.Join(err, s.Close()), header: s.ResponseHeader().Get}
	}
	res, err := c.CallUnary(ctx, req)
	e, failed := errors.AsType[*connect.Error](err)
	if !failed {
		return reply{receipt: res.Msg, header: res.Header().Get}
	}
	r = reply{err: err, header: e.Meta().Get, status: &spb.Status{Code: int32(e.Code()), Message: e.Message()}}
	for _, d := range e.Details() {
		r.status.Details = append(r.status.Details, &anypb.Any{TypeUrl: "type.googleapis.com/" + d.Type(), Value: d.Bytes()})
	}
	return r
}

func dialConnect(t testing.TB, address string, c *rpc.ClientConfig) caller {
	var opts []connect.ClientOption
	if c != nil {
		interceptor, err := connectidem.NewClientInterceptor(*c)
		must(t, err)
		opts = append(opts, connect.WithInterceptors(interceptor))
	}
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	t.Cleanup(transport.CloseIdleConnections)
	httpClient := &http.Client{Transport: transport}
	return func(ctx context.Context, path string, req proto.Message, headers ...string) reply {
		url := "http://" + address + path
		if req, ok := req.(*pb.PayRequest); ok {
			return callConnect(ctx, connect.NewClient[pb.PayRequest, pb.Receipt](httpClient, url, opts...), false, req, headers)
		}
		message, _ := req.(*pb.TipRequest)
		return callConnect(ctx, connect.NewClient[pb.TipRequest, pb.Receipt](httpClient, url, opts...), path == watch, message, headers)
	}
}
