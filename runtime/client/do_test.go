package client_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/client"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/middleware"
)

func listen(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func post(t *testing.T, url string, body io.Reader) *http.Request {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, body)
	if err != nil {
		t.Fatal(err)
	}
	return req
}

func typed[T any](t *testing.T, httpClient *http.Client, url, key string, req any) (T, error) {
	t.Helper()
	c, err := client.New(url, httpClient)
	if err != nil {
		t.Fatal(err)
	}
	var result idempotent.Result[T]
	err = client.Call(t.Context(), c, client.Route{Method: "POST", Path: "/orders"}, key, req, &result)
	return result.Value, err
}

// movingNode charges and loses its reply, and then redirects twice to another node.
func movingNode(t *testing.T, charges *atomic.Int64) string {
	idem, err := middleware.New(memstore.New(), middleware.Config{Global: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = idem.Shutdown(context.Background()) })
	charge := idem.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		charges.Add(1)
		_, _ = io.Copy(w, r.Body)
	}))
	last := listen(t, charge.ServeHTTP)
	next := listen(t, http.RedirectHandler(last, http.StatusPermanentRedirect).ServeHTTP)
	return listen(t, func(w http.ResponseWriter, r *http.Request) {
		if charges.Load() == 0 {
			charge.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		http.Redirect(w, r, next, http.StatusTemporaryRedirect)
	})
}

func TestRedirectedRetryKeepsItsKey(t *testing.T) {
	for name, send := range map[string]func(url string) (*http.Response, error){
		"Transport": func(url string) (*http.Response, error) {
			return (&http.Client{Transport: &client.Transport{}}).Do(post(t, url, strings.NewReader("order")))
		},
		"Do, with a body that cannot be rewound": func(url string) (*http.Response, error) {
			res, _, err := client.Do(nil, post(t, url, iotest.OneByteReader(strings.NewReader("order"))))
			return res, err
		},
	} {
		var charges atomic.Int64
		res, err := send(movingNode(t, &charges))
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(res.Body)
		if _ = res.Body.Close(); charges.Load() != 1 || string(body) != "order" {
			t.Errorf("%s: %d charges, and the answer %d %q", name, charges.Load(), res.StatusCode, body)
		}
	}
}

func TestClientTimeoutStillTellsTheKey(t *testing.T) {
	for range 20 {
		synctest.Test(t, func(t *testing.T) {
			var sent string
			silent := roundTrip(func(r *http.Request) (*http.Response, error) {
				sent = strings.Trim(r.Header.Get("Idempotency-Key"), `"`)
				<-r.Context().Done()
				return nil, context.Cause(r.Context())
			})
			_, key, err := client.Do(&http.Client{Transport: silent, Timeout: time.Second}, post(t, "http://localhost", nil)) //nolint:bodyclose // there is none
			if e, ok := errors.AsType[*client.UnresolvedError](err); !ok || !e.Timeout() || sent == "" || e.Key != sent || key != sent {
				t.Errorf("sent %q, got %q and %v", sent, key, err)
			}
			_, err = (&http.Client{Transport: &client.Transport{Base: silent}, Timeout: time.Second}).Do(post(t, "http://localhost", nil)) //nolint:bodyclose // there is none
			if e, ok := errors.AsType[*client.UnresolvedError](err); !ok || !e.Timeout() || e.Key != sent {
				t.Errorf("through the Transport alone: sent %q, got %v", sent, err)
			}
		})
	}
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestTheKeyReportedIsTheKeySent(t *testing.T) {
	url := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header["Idempotency-Key"]; len(got) != 1 || got[0] != "mine" {
			t.Errorf("the server got %q", got)
		}
		w.WriteHeader(http.StatusInternalServerError)
	})
	req := post(t, url, nil)
	req.Header["idempotency-key"] = []string{"mine"}
	res, key, err := client.Do(nil, req)
	if err != nil || res.Body.Close() != nil || key != "mine" {
		t.Errorf("got %q, %v", key, err)
	}
	bound := struct {
		Key string `header:"idempotency-key"`
	}{"mine"}
	_, err = typed[int](t, nil, url, "", bound)
	if e, ok := errors.AsType[*client.UnresolvedError](err); !ok || e.Key != "mine" {
		t.Errorf("got %#v", err)
	}
	if _, err = typed[int](t, nil, url, "other", bound); err == nil || !strings.Contains(err.Error(), "differs") {
		t.Errorf("got %v", err)
	}
}

func TestPermanentErrorIsNotRetried(t *testing.T) {
	plain := listen(t, func(http.ResponseWriter, *http.Request) {})
	old := httptest.NewUnstartedServer(nil)
	old.TLS, old.Config.ErrorLog = &tls.Config{MaxVersion: tls.VersionTLS12, ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	old.StartTLS()
	defer old.Close()
	for name, spoil := range map[string]func(*http.Request){
		"scheme":                func(r *http.Request) { r.URL.Scheme = "htp" },
		"no host":               func(r *http.Request) { r.URL.Host = "" },
		"port":                  func(r *http.Request) { r.URL.Host = "127.0.0.1:99999" },
		"header name":           func(r *http.Request) { r.Header["Bad Name"] = []string{"x"} },
		"header value":          func(r *http.Request) { r.Header.Set("Idempotency-Key", "a\nb") },
		"method":                func(r *http.Request) { r.Method = "PO ST" },
		"length":                func(r *http.Request) { r.ContentLength = 99 },
		"https to a plain port": func(r *http.Request) { r.URL.Scheme = "https" },
		"no client certificate": func(r *http.Request) { r.URL.Scheme, r.URL.Host = "https", old.Listener.Addr().String() },
	} {
		req, attempts := post(t, plain, strings.NewReader("order")), 0
		spoil(req)
		counted := roundTrip(func(r *http.Request) (*http.Response, error) {
			attempts++
			return old.Client().Transport.RoundTrip(r)
		})
		if _, err := (&client.Transport{Base: counted, MaxTries: 2}).RoundTrip(req); err == nil || attempts != 1 { //nolint:bodyclose // there is none
			t.Errorf("%s: %d attempts: %v", name, attempts, err)
		}
	}
}

func TestUnknownHostIsRetriedOnlyIfItOnceResolved(t *testing.T) {
	missing := answer{err: &net.DNSError{IsNotFound: true}}
	for want, answers := range map[int][]answer{1: {missing}, 3: {{err: io.EOF}, missing}} {
		synctest.Test(t, func(t *testing.T) {
			s := &script{answers: append(answers, answer{status: 200})}
			if _, _, err := send(t.Context(), t, &client.Transport{Base: s}, http.MethodPost, ""); len(s.keys) != want {
				t.Errorf("%d attempts, want %d: %v", len(s.keys), want, err)
			}
		})
	}
}

func TestLargeIntegerArrivesExact(t *testing.T) {
	url := listen(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"n":9007199254740993}`) })
	if got, err := typed[map[string]any](t, nil, url, "k", struct{}{}); got["n"] != json.Number("9007199254740993") {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestRequestThatJSONWouldEmptyIsNotSent(t *testing.T) {
	url := listen(t, func(http.ResponseWriter, *http.Request) { t.Error("it was sent") })
	req := struct{ Amounts map[string]big.Int }{map[string]big.Int{"eur": *big.NewInt(5)}}
	if _, err := typed[int](t, nil, url, "k", req); err == nil || !strings.Contains(err.Error(), "use a *big.Int") {
		t.Errorf("got %v", err)
	}
}

func TestOwnRedirectPolicyCannotTurnACallIntoAGet(t *testing.T) {
	page := listen(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") })
	url := listen(t, http.RedirectHandler(page, http.StatusFound).ServeHTTP)
	follows := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return nil }}
	if _, err := typed[struct{}](t, follows, url, "k", struct{}{}); err == nil {
		t.Error("another page passed for the result")
	}
}

func TestRefusalWithRetryAfterIsNotFinal(t *testing.T) {
	err := call(t, &order{ID: "7"}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusLocked)
		_, _ = io.WriteString(w, `{"code":"busy"}`)
	})
	p, _ := errors.AsType[*idempotent.Problem](err)
	if e, ok := errors.AsType[*client.UnresolvedError](err); !ok || e.Key != "k" || idempotent.IsFinal(err) || p == nil || p.Code != "busy" {
		t.Errorf("got %#v", err)
	}
}
