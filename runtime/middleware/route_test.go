package middleware_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/middleware"
)

// layouts are the ways in which a ServeMux sits inside the middleware.
var layouts = map[string]func(http.Handler) http.Handler{
	"directly": func(mux http.Handler) http.Handler { return mux },
	"nested": func(mux http.Handler) http.Handler {
		outer := http.NewServeMux()
		outer.Handle("/", mux)
		return outer
	},
	"behind middleware": func(mux http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mux.ServeHTTP(struct{ http.ResponseWriter }{w}, r.Clone(r.Context()))
		})
	},
}

func onEachLayout(t *testing.T, test func(t *testing.T, f *fixture, mux *http.ServeMux, h http.Handler)) {
	for kind, construct := range map[string]constructor{"leased": leased, "transactional": transactional} {
		for name, layout := range layouts {
			t.Run(kind+"/"+name, func(t *testing.T) {
				f, mux := setUp(t, construct, global), http.NewServeMux()
				test(t, f, mux, f.Wrap(layout(mux)))
			})
		}
	}
}

func (f *fixture) counting(respond http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		f.runs.Add(1)
		respond(w, r)
	}
}

func TestRoutersRefusalLeavesTheKeyFree(t *testing.T) {
	onEachLayout(t, func(t *testing.T, f *fixture, mux *http.ServeMux, h http.Handler) {
		want(t, h, request("POST /orders/", "", ""), "404")
		mux.Handle("/v1/", http.StripPrefix("/v2", mux))
		want(t, h, request("POST /v1/orders/", "", ""), "404")
		mux.Handle("POST /orders/", f.counting(echo))
		want(t, h, request("PUT /orders/", "", ""), "405")
		want(t, h, request("POST /orders", "", ""), "307")
		want(t, h, request("POST /a/../orders/", "", ""), "307")
		want(t, h, request("POST /orders/", "", ""), "200")
		want(t, h, request("POST /orders/", "", ""), "200 again")
		f.wantCounts(1, 0)
	})
}

func TestHandlersOwnNotFoundIsReplayed(t *testing.T) {
	onEachLayout(t, func(t *testing.T, f *fixture, mux *http.ServeMux, h http.Handler) {
		mux.Handle("POST /orders", f.counting(http.NotFound))
		want(t, h, order(), "404")
		want(t, h, order(), "404 again")
		f.wantCounts(1, 0)
	})
}

func TestAnswerThatAsksAgainLeavesTheKeyFree(t *testing.T) {
	onEachLayout(t, func(t *testing.T, f *fixture, mux *http.ServeMux, h http.Handler) {
		mux.HandleFunc("POST /busy", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusConflict)
		})
		mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
			middleware.NoRoute(r)
			http.Error(w, "our own page", http.StatusNotFound)
		})
		mux.Handle("POST /orders", f.counting(echo))
		want(t, h, request("POST /busy", "", ""), "409")
		want(t, h, request("POST /missing", "", ""), "404")
		want(t, h, order(), "200")
		f.wantCounts(1, 0)
	})
}

func TestRelayedNotFoundFreesTheKeyOnlyIfItIsRolledBack(t *testing.T) {
	for second, construct := range map[string]constructor{"404 again": leased, "404": transactional} {
		mux := http.NewServeMux()
		mux.HandleFunc("PUT /cart", echo)
		h := setUp(t, construct, global).Wrap(http.TimeoutHandler(mux, time.Minute, ""))
		want(t, h, request("POST /cart", "", ""), "405")
		want(t, h, order(), "404")
		want(t, h, order(), second)
	}
}

func TestHandlerThatIgnoresItsTransactionIsLogged(t *testing.T) {
	f := setUp(t, transactional, global)
	want(t, f.Wrap(http.HandlerFunc(echo)), order(), "200")
	f.wantLogged("without using its transaction")
}
