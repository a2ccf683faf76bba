package rpc

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/e2e/howto/rpc/shopv1"
	"github.com/idemgen/idemgen/e2e/howto/rpc/shopv1/shopv1connect"
	"github.com/idemgen/idemgen/runtime/client"
	"github.com/idemgen/idemgen/runtime/connectidem"
	"github.com/idemgen/idemgen/runtime/grpcidem"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func authenticate(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	return next(auth.WithTenant(ctx, "acme"), req)
}

func serveGRPC(store *pgstore.Store) (*grpc.Server, *grpcidem.Interceptor, error) {
	idem, err := grpcidem.NewTransactional(store, grpcidem.Config{
		Scope:   auth.TenantID,
		Methods: []string{shopv1.OrderService_CreateOrder_FullMethodName},
	})
	if err != nil {
		return nil, nil, err
	}
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(authenticate, idem.Unary))
	shopv1.RegisterOrderServiceServer(server, Orders{})
	return server, idem, nil
}

func dialGRPC(address string, credentials grpc.DialOption) (*grpc.ClientConn, error) {
	retry, err := grpcidem.NewClientInterceptor(grpcidem.ClientConfig{Methods: []string{"shop.v1.OrderService"}})
	if err != nil {
		return nil, err
	}
	return grpc.NewClient(address, credentials, grpc.WithUnaryInterceptor(retry))
}

func keyToRetryWith(err error) string {
	if unresolved, ok := errors.AsType[*client.UnresolvedError](err); ok {
		return unresolved.Key // put it in request_id, and call again later
	}
	return ""
}

func TestGRPCInterceptorsMakeOneOrderForEachCall(t *testing.T) {
	db := try.Open(t, try.Orders)
	server, idem, err := serveGRPC(pgstore.New(db.Pool))
	try.Must(t, err)
	try.ShutDown(t, idem)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	try.Must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := dialGRPC("passthrough:///"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	try.Must(t, err)
	defer conn.Close()
	orders := shopv1.NewOrderServiceClient(conn)

	db.Exec("ALTER TABLE orders RENAME TO away")
	_, err = orders.CreateOrder(t.Context(), byCard("", "42"))
	key := keyToRetryWith(err)
	if status.Code(err) != codes.Internal || key == "" {
		t.Fatalf("got %v", err)
	}
	db.Exec("ALTER TABLE away RENAME TO orders")
	for replays := range 2 {
		var header metadata.MD
		if order, err := orders.CreateOrder(t.Context(), byCard(key, "42"), grpc.Header(&header)); order.GetId() != 1 || len(header.Get("idempotent-replayed")) != replays {
			t.Errorf("got %v, %v, %v", order, err, header)
		}
	}
	if _, err = orders.CreateOrder(t.Context(), &shopv1.CreateOrderRequest{}); status.Code(err) != codes.InvalidArgument || keyToRetryWith(err) != "" {
		t.Errorf("got %v", err)
	}
	db.Want("SELECT count(*) FROM orders", "(1)")
}

func serveConnect(store *pgstore.Store, mux *http.ServeMux) (*connectidem.Interceptor, error) {
	idem, err := connectidem.NewTransactional(store, connectidem.Config{Scope: auth.TenantID})
	if err != nil {
		return nil, err
	}
	path, handler := shopv1connect.NewOrderServiceHandler(Orders{}, connect.WithInterceptors(idem))
	mux.Handle(path, auth.Middleware(handler))
	return idem, nil
}

func TestConnectInterceptorsKeepAKeyFromTheContext(t *testing.T) {
	db, mux := try.Open(t, try.Orders), http.NewServeMux()
	idem, err := serveConnect(pgstore.New(db.Pool), mux)
	try.Must(t, err)
	try.ShutDown(t, idem)
	server := httptest.NewServer(mux)
	defer server.Close()
	retry, err := connectidem.NewClientInterceptor(connectidem.ClientConfig{Methods: []string{shopv1connect.OrderServiceName}})
	try.Must(t, err)
	orders := shopv1connect.NewOrderServiceClient(server.Client(), server.URL, connect.WithInterceptors(retry))
	for _, c := range []struct {
		key, replayed string
		id            int64
	}{{"k", "", 1}, {"k", "true", 1}, {"", "", 2}, {"", "", 3}} {
		ctx, info := connect.NewClientContext(t.Context())
		if info.RequestHeader().Set("Authorization", "Bearer acme-token"); c.key != "" {
			info.RequestHeader().Set("Idempotency-Key", c.key)
		}
		if order, err := orders.CreateOrder(ctx, byCard("", "42")); order.GetId() != c.id || info.ResponseHeader().Get("Idempotent-Replayed") != c.replayed {
			t.Errorf("%v: got %v, %v, %v", c, order, err, info.ResponseHeader())
		}
	}
	db.Want("SELECT count(*) FROM orders", "(3)")
}
