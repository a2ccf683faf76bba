package rpc

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/e2e/howto/rpc/shopv1"
	"github.com/idemgen/idemgen/e2e/howto/rpc/shopv1/shopv1connect"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

type fixture struct {
	try.Database
	t      *testing.T
	api    *IdempotentService
	server *httptest.Server
}

func serve(t *testing.T) fixture {
	db := try.Open(t, try.Orders)
	api, err := NewIdempotentService(&Service{}, pgstore.New(db.Pool), ServiceScopes{Tenant: auth.TenantID},
		idempotent.WithError(ErrDeclined, http.StatusPaymentRequired, "declined"))
	try.Must(t, err)
	try.ShutDown(t, api)
	_, handler := shopv1connect.NewOrderServiceHandler(Server{api})
	server := httptest.NewUnstartedServer(auth.Middleware(handler))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return fixture{db, t, api, server}
}

func (f fixture) call(tenant string, req *shopv1.CreateOrderRequest, opts ...connect.ClientOption) (*shopv1.Order, error) {
	ctx, info := connect.NewClientContext(f.t.Context())
	info.RequestHeader().Set("Authorization", "Bearer "+tenant+"-token")
	return shopv1connect.NewOrderServiceClient(f.server.Client(), f.server.URL, opts...).CreateOrder(ctx, req)
}

func (f fixture) wantError(tenant string, req *shopv1.CreateOrderRequest, text string) {
	f.t.Helper()
	if _, err := f.call(tenant, req); err == nil || err.Error() != text {
		f.t.Errorf("got %v, want %s", err, text)
	}
}

func byCard(key, card string) *shopv1.CreateOrderRequest {
	return &shopv1.CreateOrderRequest{RequestId: key, Amount: 5, Payment: &shopv1.CreateOrderRequest_Card{Card: card}}
}

func byVoucher(key, voucher string) *shopv1.CreateOrderRequest {
	return &shopv1.CreateOrderRequest{RequestId: key, Amount: 5, Payment: &shopv1.CreateOrderRequest_Voucher{Voucher: voucher}}
}

func TestRetryOverAnyProtocolIsReplayed(t *testing.T) {
	f := serve(t)
	first, err := f.call("acme", byCard("k", "42"))
	if err != nil || first.GetId() != 1 || !first.GetCreateTime().IsValid() {
		t.Fatalf("got %v, %v", first, err)
	}
	for _, protocol := range []connect.ClientOption{connect.WithGRPC(), connect.WithGRPCWeb(), connect.WithProtoJSON()} {
		if retry, err := f.call("acme", byCard("k", "42"), protocol); err != nil || !proto.Equal(retry, first) {
			t.Errorf("got %v, %v; want %v", retry, err, first)
		}
	}
	const reused = "invalid_argument: key-reused: This key was already used for a different request, which may have taken effect. Find out before you send it again under another key."
	f.wantError("acme", byCard("k", "43"), reused)
	f.wantError("acme", byVoucher("k", "42"), reused)
	f.Want("SELECT count(*) FROM orders", "(1)")
}

func TestErrorsGetTheirCodesAndKeepTheirCauses(t *testing.T) {
	f := serve(t)
	f.wantError("nobody", byCard("k", "42"), "unauthenticated: scope-missing: The caller could not be identified.")
	f.wantError("acme", byCard("", "42"), `invalid_argument: key-missing: the request needs an idempotency key in "request_id"`)
	f.wantError("acme", byVoucher("v", "expired"), "failed_precondition: declined: the payment was declined")
	f.Exec("DROP TABLE orders")
	f.wantError("acme", byCard("k", "42"), "internal: internal: The request failed on the server.")
	try.Must(t, f.api.Shutdown(t.Context()))
	f.wantError("acme", byCard("k", "42"), "unavailable: unavailable: The request could not be finished now. Retry with the same key.")
}

func TestDuplicateOfARunningCallIsAborted(t *testing.T) {
	f := serve(t)
	blocker, err := f.Pool.Begin(t.Context())
	try.Must(t, err)
	_, err = blocker.Exec(t.Context(), "LOCK TABLE orders")
	try.Must(t, err)
	answers := make(chan error, 2)
	for range cap(answers) {
		go func() {
			_, err := f.call("acme", byCard("k", "42"))
			answers <- err
		}()
	}
	if err := <-answers; connect.CodeOf(err) != connect.CodeAborted {
		t.Errorf("got %v", err)
	}
	try.Must(t, blocker.Rollback(t.Context()))
	try.Must(t, <-answers)
	f.Want("SELECT count(*) FROM orders", "(1)")
}
