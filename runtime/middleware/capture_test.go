package middleware_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestStreamingAndHijackingAreRefused(t *testing.T) {
	for name, attempt := range map[string]func(http.ResponseWriter) error{
		"events": func(w http.ResponseWriter) error {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: 1 of 9\n\n")
			return http.NewResponseController(w).Flush()
		},
		"hijack": func(w http.ResponseWriter) error {
			w.WriteHeader(http.StatusSwitchingProtocols)
			_, _, err := http.NewResponseController(w).Hijack()
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, transactional, global)
			want(t, f.protect(func(w http.ResponseWriter, _ *http.Request) {
				if _, ok := w.(http.Flusher); ok {
					t.Error("the writer claims that it can flush")
				}
				if err := attempt(w); !errors.Is(err, http.ErrNotSupported) || !strings.Contains(err.Error(), "held back") {
					t.Errorf("got %v", err)
				}
			}), order(), "500 internal")
			f.wantLogged("cannot be streamed or hijacked")
			f.wantCounts(1, 0)
		})
	}
}

func TestReverseProxyThatFlushesIsStoredWhole(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "one ")
		_ = http.NewResponseController(w).Flush()
		fmt.Fprint(w, "two")
	}))
	defer upstream.Close()
	target, err := url.Parse(upstream.URL)
	must(t, err)
	f := setUp(t, leased, global)
	h := f.protect(httputil.NewSingleHostReverseProxy(target).ServeHTTP)
	for _, summary := range []string{"200", "200 again"} {
		if w := want(t, h, order(), summary); w.Body.String() != "one two" {
			t.Errorf("the body is %q", w.Body)
		}
	}
	f.wantCounts(1, 1)
}

func TestWriterBehavesAsAConnectionDoes(t *testing.T) {
	h := setUp(t, leased, global).protect(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Add("Link", "</a>")
		w.Header().Add("Link", "</b>")
		w.WriteHeader(http.StatusCreated)
		w.Header().Set("Link", "too late")
		w.WriteHeader(http.StatusAccepted)
	})
	for _, summary := range []string{"201", "201 again"} {
		w := want(t, h, order(), summary)
		if got := fmt.Sprint(w.Header()["Link"], w.Header()["Content-Type"]); got != "[</a> </b>] []" {
			t.Errorf("Link and Content-Type are %s", got)
		}
	}
}

func TestImpossibleStatusIsNotStored(t *testing.T) {
	f := setUp(t, transactional, global)
	want(t, f.protect(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(0) }), order(), "500 internal")
	want(t, f.protect(echo), order(), "200")
	f.wantCounts(2, 1)
}

func TestCookieGoesToTheFirstCallerOnly(t *testing.T) {
	h := setUp(t, leased, global).protect(func(w http.ResponseWriter, _ *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "session", Value: "secret"})
		w.WriteHeader(http.StatusOK)
	})
	first, retry := want(t, h, order(), "200").Header(), want(t, h, order(), "200 again").Header()
	if first.Get("Set-Cookie") != "session=secret" || retry.Get("Set-Cookie") != "" {
		t.Errorf("the headers are %v and then %v", first, retry)
	}
}

func TestHandlerIsNotAskedToCompress(t *testing.T) {
	r := with(order(), "Accept-Encoding", "gzip")
	w := want(t, setUp(t, leased, global).protect(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["Accept-Encoding"])
	}), r, "200")
	if w.Body.String() != "[]" || r.Header.Get("Accept-Encoding") != "gzip" {
		t.Errorf("the handler saw %s, and outer middleware sees %v", w.Body, r.Header)
	}
}

func TestLargeResponseIsAnsweredOnce(t *testing.T) {
	f := setUp(t, transactional, global, idempotent.WithMaxStoredBytes(100))
	body := strings.Repeat("x", 101)
	if w := want(t, f.protect(echo), post("text/plain", body), "200"); w.Body.String() != body {
		t.Errorf("the body is %q", w.Body)
	}
	want(t, f.protect(echo), post("text/plain", body), "410 response-not-stored again")
	f.wantCounts(1, 1)
}

func TestLargeRefusalIsNotReplayedAsASuccess(t *testing.T) {
	f := setUp(t, transactional, global, idempotent.WithMaxStoredBytes(100))
	h := f.protect(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, strings.Repeat("x", 101), http.StatusPaymentRequired)
	})
	want(t, h, order(), "402")
	want(t, h, order(), "402 payment-required again")
	f.wantCounts(1, 0)
}
