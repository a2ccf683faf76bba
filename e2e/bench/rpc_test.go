package bench_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	connectrpc "connectrpc.com/connect"
	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/idemgen/idemgen/e2e/howto/rpc/shopv1"
	"github.com/idemgen/idemgen/e2e/howto/rpc/shopv1/shopv1connect"
	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/connectidem"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/grpcidem"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/protobuf"
)

type (
	rpcRequest = *shopv1.CreateOrderRequest
	rpcMethod  func(context.Context, rpcRequest) (*shopv1.Order, error)
)

type rpcService struct {
	shopv1.UnimplementedOrderServiceServer
	create rpcMethod
}

func (s rpcService) CreateOrder(ctx context.Context, req rpcRequest) (*shopv1.Order, error) {
	return s.create(ctx, req)
}

func overGRPC(b *testing.B, create rpcMethod, opts ...grpc.ServerOption) rpcMethod {
	server, listener := grpc.NewServer(opts...), must(net.Listen("tcp", "127.0.0.1:0"))
	shopv1.RegisterOrderServiceServer(server, rpcService{create: create})
	go func() { _ = server.Serve(listener) }()
	b.Cleanup(server.Stop)
	conn := must(grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	b.Cleanup(func() { _ = conn.Close() })
	client := shopv1.NewOrderServiceClient(conn)
	return func(ctx context.Context, req rpcRequest) (*shopv1.Order, error) { return client.CreateOrder(ctx, req) }
}

func overConnect(b *testing.B, create rpcMethod, opts ...connectrpc.HandlerOption) rpcMethod {
	_, handler := shopv1connect.NewOrderServiceHandler(rpcService{create: create}, opts...)
	server, transport := httptest.NewServer(handler), &http.Transport{MaxIdleConnsPerHost: 64}
	b.Cleanup(server.Close)
	b.Cleanup(transport.CloseIdleConnections)
	return shopv1connect.NewOrderServiceClient(&http.Client{Transport: transport}, server.URL).CreateOrder
}

// BenchmarkRPC puts each interceptor beside a handler that makes a direct call.
func BenchmarkRPC(b *testing.B) {
	p := openPostgres(b, testserver.StartPostgres(b).Database(b))
	tenant := func(context.Context) (string, error) { return "acme", nil }
	work := func(ctx context.Context, tx pgx.Tx, req rpcRequest) (*shopv1.Order, error) {
		order, err := shop.Pgx{}.Create(ctx, tx, shop.CreateOrder{ProductID: "book", Amount: req.GetAmount()})
		return &shopv1.Order{Id: order.ID}, err
	}
	annotated := gen.Transactional(gen.NewWrapper(p.store), p.store, gen.Operation[rpcRequest, *shopv1.Order]{Scopes: []gen.Scope{{Name: "tenant", Value: tenant}}, KeyField: "RequestId", Protobuf: protobuf.Support()}, work)
	direct := func(ctx context.Context, req rpcRequest) (*shopv1.Order, error) {
		res, err := annotated.Call(ctx, "", req)
		return res.Value, err
	}
	plain := func(ctx context.Context, req rpcRequest) (*shopv1.Order, error) {
		tx, _ := idempotent.TxFrom[pgx.Tx](ctx)
		return work(ctx, tx, req)
	}
	forGRPC, forConnect := must(grpcidem.NewTransactional(p.store, grpcidem.Config{Scope: tenant})), must(connectidem.NewTransactional(p.store, connectidem.Config{Scope: tenant}))
	stopLater(b, forGRPC)
	stopLater(b, forConnect)
	for _, library := range []struct {
		name                string
		direct, interceptor rpcMethod
	}{
		{"gRPC", overGRPC(b, direct), overGRPC(b, plain, grpc.UnaryInterceptor(forGRPC.Unary))},
		{"Connect", overConnect(b, direct), overConnect(b, plain, connectrpc.WithInterceptors(forConnect))},
	} {
		for _, c := range []struct {
			callers, size int
			replays       bool
		}{{1, 16, false}, {64, 16, false}, {16, 16, true}, {2, 1_000_000, false}} {
			card := &shopv1.CreateOrderRequest_Card{Card: strings.Repeat("4", c.size)}
			calling := func(name string, create rpcMethod) rival {
				key := rand.Text()
				send := func() error {
					req := &shopv1.CreateOrderRequest{RequestId: key, Amount: 1999, Payment: card}
					if !c.replays {
						req.RequestId = rand.Text()
					}
					if order, err := create(b.Context(), req); order.GetId() == 0 {
						return errors.Join(errors.New("no order"), err)
					}
					return nil
				}
				check(b, send())
				return rival{name, send}
			}
			compare(b, fmt.Sprintf("%s on pgx, %d bytes, replays: %v", library.name, c.size, c.replays), c.callers, calling("direct call", library.direct), calling("interceptor", library.interceptor))
		}
	}
}
