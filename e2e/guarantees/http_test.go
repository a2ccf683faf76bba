package guarantees_test

import (
	"compress/gzip"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func TestClientHangsUpJustAfterTheEffect(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		b := s.open(t)
		ctx, hangUp := context.WithCancel(t.Context())
		gone := make(chan struct{}, 100)
		h := b.handler(func(ctx context.Context) error {
			hangUp()
			<-gone
			return ctx.Err()
		})
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer context.AfterFunc(r.Context(), func() { gone <- struct{}{} })()
			h.ServeHTTP(w, r)
		}))
		if a := send(request(ctx, url, "acme", "k", orderJSON)); a.err == nil {
			t.Fatalf("got %+v", a)
		}
		testserver.Eventually(t, "a replay", func() bool { return post(url, "k").replayed() })
		b.wantOrders(1)
	})
}

func TestGoClientsOwnResendIsReplayed(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		b := s.open(t)
		proxy, url := testserver.ProxyURL(t, serve(t, b.handler(nothing)))
		post(url, "opens the connection")
		proxy.Once("Idempotency-Key", testserver.CutAfter)
		if a := post(url, "k"); !a.replayed() {
			t.Fatalf("got %+v", a)
		}
		b.wantOrders(2)
	})
}

func TestKeysBelongToTenantsAndRequests(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		b := s.open(t)
		url := serve(t, b.handler(nothing))
		as := func(tenant, key, body string) response { return send(request(t.Context(), url, tenant, key, body)) }
		if a := as("a", "1", `{"amount":`); !a.is("request-invalid") {
			t.Fatalf("got %+v", a)
		}
		for i, c := range [][2]string{{"a", "1"}, {"b", "1"}, {"a:b", "c"}, {"a", "b:c"}} {
			first, again := as(c[0], c[1], orderJSON), as(c[0], `"`+c[1]+`"`, orderJSON)
			if first.replayed() || !again.replayed() || again.body != first.body || !strings.Contains(first.body, fmt.Sprintf(`"id":%d,`, i+1)) {
				t.Fatalf("%q: %+v, then %+v", c, first, again)
			}
		}
		if a := as("a", "1", `{"product_id":"book","amount":1}`); a.status != 422 || !a.is("key-reused") {
			t.Fatalf("got %+v", a)
		}
		b.wantOrders(4)
	})
}

func TestAwkwardResultsReplayByteForByte(t *testing.T) {
	for _, name := range []string{"pgx", "mysql", "sqlite", "redis"} {
		service := must(shop.NewIdempotentEcho(shop.Echo{}, newSite(t, name).open(t).store, shop.EchoScopes{Tenant: shop.Tenant}))
		url := serve(t, shop.SignIn(service.EchoHandler()))
		for i, body := range []string{`{"nil":true}`, `{"items":null}`, `{"items":[]}`, `{"items":[9007199254740993],"text":"a\u0000é"}`} {
			want := strings.Replace(body, `{"nil":true}`, "null", 1)
			for _, replayed := range []bool{false, true} {
				if a := send(request(t.Context(), url, "acme", fmt.Sprint(i), body)); a.body != want || a.replayed() != replayed {
					t.Errorf("%s: got %+v, want %s", name, a, want)
				}
			}
		}
		check(t, service.Shutdown(t.Context()))
	}
}

type zipped struct {
	http.ResponseWriter
	io.Writer
}

func (z zipped) Write(p []byte) (int, error) { return z.Writer.Write(p) }

// edge does what gzip, CORS, session and request-ID middleware do.
func edge(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Request-Id", rand.Text())
		w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
		http.SetCookie(w, &http.Cookie{Name: "session", Value: rand.Text()})
		if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			defer z.Close()
			w = zipped{w, z}
		}
		next.ServeHTTP(w, r)
	})
}

func TestReplayBehindMiddleware(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		url := serve(t, edge(s.open(t).handler(func(ctx context.Context) error {
			idempotent.ResponseHeader(ctx).Set("Location", "/orders/1")
			return nil
		})))
		first := post(url, "k")
		plain := request(t.Context(), url, "acme", "k", orderJSON)
		plain.Header.Set("Accept-Encoding", "identity")
		plain.Header.Set("Origin", "https://second.example")
		replay := send(plain)
		h := replay.header
		if !replay.replayed() || replay.body != first.body || h.Get("Location") != "/orders/1" || h.Get("Content-Encoding") != "" ||
			h.Get("Access-Control-Allow-Origin") != "https://second.example" || h.Get("X-Request-Id") == first.header.Get("X-Request-Id") ||
			len(h["Set-Cookie"]) != 1 || h.Get("Set-Cookie") == first.header.Get("Set-Cookie") {
			t.Fatalf("first %+v\nreplay %+v", first, replay)
		}
	})
}

func TestNoRowsRemainAfterRetention(t *testing.T) {
	for _, name := range []string{"pgx", "sqlite"} {
		b := newSite(t, name).open(t)
		var runs atomic.Int64
		w := gen.NewWrapper(b.store, idempotent.WithSweepInterval(20*time.Millisecond))
		m := gen.Leased(w, gen.Operation[gen.NoRequest, int64]{TTL: 50 * time.Millisecond},
			func(context.Context, gen.NoRequest) (int64, error) { return runs.Add(1), nil })
		check(t, w.Start())
		for i := range 100 {
			must(m.Call(t.Context(), fmt.Sprint(i), gen.NoRequest{}))
		}
		testserver.Eventually(t, "an empty table", func() bool {
			var n int
			check(t, b.db.QueryRow("SELECT count(*) FROM idempotency_records").Scan(&n))
			return n == 0
		})
		check(t, w.Shutdown(t.Context()))
	}
}
