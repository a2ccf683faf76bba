package idemtest_test

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/idemgen/idemgen/internal/testproto"
	"github.com/idemgen/idemgen/runtime/connectidem"
	"github.com/idemgen/idemgen/runtime/grpcidem"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/middleware"
)

const pay = "/idemgen.test.Payments/Pay"

// A transport serves a handler that returns a new ID.
type transport func(t *testing.T, store idempotent.TxStore[*sql.Tx], handler func(context.Context) (int64, error)) (idemtest.Service, error)

func TestEveryTransport(t *testing.T) {
	for name, serve := range map[string]transport{"middleware": overHTTP, "gRPC": overGRPC, "Connect": overConnect} {
		t.Run(name, func(t *testing.T) {
			store := sqlite(t)
			w := newWorld(t, store.DB())
			run := func(handler func(context.Context) (int64, error)) *report {
				r := &report{TB: t}
				idemtest.RunTx(r, store, func(store idempotent.TxStore[*sql.Tx]) (idemtest.Service, error) { return serve(t, store, handler) }, w.effects)
				return r
			}
			insert := func(ctx context.Context) (id int64, err error) {
				err = store.DB().QueryRowContext(ctx, order+" RETURNING rowid").Scan(&id)
				return id, err
			}
			run(insert).wantFailure()

			run(func(ctx context.Context) (int64, error) {
				w.call("mails", "")
				return insert(ctx)
			}).wantFailure("before the commit", "mails: got 2, want 1")

			run(func(ctx context.Context) (int64, error) {
				if w.known[idempotent.DownstreamKey(ctx, "charge")] != "" {
					return 0, nil
				}
				_, err := w.charge(ctx)
				return 7, err
			}).wantFailure("before the commit changes the answer", `got "", and a clean run got "7"`)
		})
	}
}

func overHTTP(_ *testing.T, store idempotent.TxStore[*sql.Tx], handler func(context.Context) (int64, error)) (idemtest.Service, error) {
	idem, err := middleware.NewTransactional(store, middleware.Config{Global: true}, quiet, idempotent.WithKeyValidator(idempotent.UUIDKey))
	h := idem.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, err := handler(r.Context())
		if err != nil || r.Header.Get("Tenant") != "acme" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		w.Header().Set("Location", fmt.Sprint("/orders/", id))
		fmt.Fprintf(w, `{"id":%d,"at":%d}`, id, time.Now().UnixMilli()/100)
	}))
	return idemtest.Service{Send: idemtest.Post(h, "/orders", "{}", http.Header{"Tenant": {"acme"}})}, err
}

func receipt(id int64) *pb.Receipt {
	return &pb.Receipt{Outcome: &pb.Receipt_PaymentId{PaymentId: id}}
}

func overGRPC(t *testing.T, store idempotent.TxStore[*sql.Tx], handler func(context.Context) (int64, error)) (idemtest.Service, error) {
	idem, err := grpcidem.NewTransactional(store, grpcidem.Config{Global: true}, quiet)
	must(t, err)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		req := new(pb.PayRequest)
		if err := stream.RecvMsg(req); err != nil {
			return err
		}
		res, err := idem.Unary(stream.Context(), req, &grpc.UnaryServerInfo{FullMethod: pay}, func(ctx context.Context, _ any) (any, error) {
			id, err := handler(ctx)
			return receipt(id), err
		})
		if err != nil {
			return err
		}
		return stream.SendMsg(res)
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	t.Cleanup(func() { _ = conn.Close() })
	return idemtest.Service{Shutdown: idem.Shutdown, Send: func(key string) (any, error) {
		res := new(pb.Receipt)
		return res, conn.Invoke(t.Context(), pay, &pb.PayRequest{RequestId: key}, res)
	}}, err
}

func overConnect(t *testing.T, store idempotent.TxStore[*sql.Tx], handler func(context.Context) (int64, error)) (idemtest.Service, error) {
	idem, err := connectidem.NewTransactional(store, connectidem.Config{Global: true}, quiet)
	server := httptest.NewServer(connect.NewUnaryHandler(pay, func(ctx context.Context, _ *connect.Request[pb.PayRequest]) (*connect.Response[pb.Receipt], error) {
		id, err := handler(ctx)
		return connect.NewResponse(receipt(id)), err
	}, connect.WithInterceptors(idem)))
	t.Cleanup(server.Close)
	client := connect.NewClient[pb.PayRequest, pb.Receipt](server.Client(), server.URL+pay)
	return idemtest.Service{Shutdown: idem.Shutdown, Send: func(key string) (any, error) {
		return client.CallUnary(t.Context(), connect.NewRequest(&pb.PayRequest{RequestId: key}))
	}}, err
}
