package rpc_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/grpc/codes"

	pb "github.com/idemgen/idemgen/internal/testproto"
	"github.com/idemgen/idemgen/runtime/client"
	"github.com/idemgen/idemgen/runtime/connectidem"
	"github.com/idemgen/idemgen/runtime/internal/rpc"
)

func cleartextHTTP2() *http.Protocols {
	p := new(http.Protocols)
	p.SetUnencryptedHTTP2(true)
	return p
}

// A damage writes something else in place of a response, whose headers are set.
type damage func(w http.ResponseWriter, body []byte, enveloped bool)

func instead(status int, contentType, body string) damage {
	return func(w http.ResponseWriter, _ []byte, _ bool) {
		clear(w.Header())
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// garbage is a message that is neither protobuf nor gzip.
func garbage(compressed byte) damage {
	return func(w http.ResponseWriter, _ []byte, enveloped bool) {
		w.Header().Del("Content-Encoding")
		if enveloped {
			w.Header().Set("Grpc-Encoding", "gzip")
			_, _ = w.Write([]byte{compressed, 0, 0, 0, 2})
		} else if compressed == 1 {
			w.Header().Set("Content-Encoding", "gzip")
		}
		_, _ = w.Write([]byte{0xff, 0xff})
	}
}

var damages = map[string]damage{
	"cut in the first bytes": func(w http.ResponseWriter, body []byte, _ bool) { _, _ = w.Write(body[:1]) },
	"cut in the message":     func(w http.ResponseWriter, body []byte, _ bool) { _, _ = w.Write(body[:6]) },
	"not protobuf":           garbage(0),
	"not gzip":               garbage(1),
	"too large": func(w http.ResponseWriter, _ []byte, _ bool) {
		w.Header().Del("Content-Encoding")
		_, _ = w.Write(append([]byte{0, 1, 0, 0, 0}, make([]byte, 2*maxRead)...))
	},
	"a page":       instead(200, "text/html", "<html>"),
	"400":          instead(400, "text/html", "<html>"),
	"404 in JSON":  instead(404, "application/json", `{"message":"no route"}`),
	"409":          instead(409, "text/plain", "conflict"),
	"412 in JSON":  instead(412, "application/json", `{"code":412}`),
	"413, as gRPC": instead(413, "application/grpc", ""),
}

const maxRead = 1 << 10

// damaging is a proxy that lets each call have its effect, and then damages the response.
func damaging(t *testing.T, backend string, d *damage) (address string) {
	proxy, transport := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: backend}), &http.Transport{Protocols: cleartextHTTP2()}
	proxy.Transport = transport
	t.Cleanup(transport.CloseIdleConnections)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		proxy.ServeHTTP(answer, r)
		for _, name := range []string{"Content-Type", "Content-Encoding", "Grpc-Encoding"} {
			w.Header()[name] = answer.Header()[name]
		}
		(*d)(w, answer.Body.Bytes(), r.Header.Get("Content-Type") != "application/proto")
	}))
	server.Config.Protocols = cleartextHTTP2()
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestOnlyWhatTheServerSentIsFinal(t *testing.T) {
	var d damage
	r, config := newRig(t, libraries[1], false), rpc.ClientConfig{Methods: []string{pay}, MaxTries: 1}
	backend := r.serve(t, &r.protection, r.paying(nil))
	address, direct := damaging(t, backend, &d), r.dial(t, backend, nil)
	interceptor, err := connectidem.NewClientInterceptor(config)
	must(t, err)
	transport := &http.Transport{Protocols: cleartextHTTP2()}
	defer transport.CloseIdleConnections()
	over := func(protocol ...connect.ClientOption) func(context.Context) reply {
		c := connect.NewClient[pb.PayRequest, pb.Receipt](&http.Client{Transport: transport}, "http://"+address+pay,
			append(protocol, connect.WithInterceptors(interceptor), connect.WithReadMaxBytes(maxRead))...)
		return func(ctx context.Context) reply { return callConnect(ctx, c, false, payment(""), nil) }
	}
	grpcGo := dialGRPC(t, address, &config)
	var payments int64
	for protocol, call := range map[string]func(context.Context) reply{
		"Connect": over(), "gRPC": over(connect.WithGRPC()), "gRPC-Web": over(connect.WithGRPCWeb()),
		"grpc-go": func(ctx context.Context) reply { return grpcGo(ctx, pay, payment("")) },
	} {
		for name := range damages {
			d = damages[name]
			got := call(t.Context())
			payments++
			unresolved, ok := errors.AsType[*client.UnresolvedError](got.err)
			if !ok || slices.Contains(finalCodes, got.code()) {
				t.Errorf("%s, %s: got %v", protocol, name, got.err)
				continue
			}
			wantPaid(t, direct(t.Context(), pay, payment(unresolved.Key)), payments, true)
		}
	}
	r.want(payments, 0)
}

func TestUnresolvedKeyFromMetadataFitsTheField(t *testing.T) {
	for _, l := range libraries {
		call := l.dial(t, l.serve(t, nil, newRig(t, l, false).paying(func(context.Context) error { return l.fail(codes.Internal, "lost") })), &rpc.ClientConfig{Methods: []string{pay}})
		got := call(t.Context(), pay, payment(""), "idempotency-key", `"k"`)
		if unresolved, ok := errors.AsType[*client.UnresolvedError](got.err); !ok || unresolved.Key != "k" {
			t.Errorf("%s: got %#v", l.name, unresolved)
		}
	}
}
