package middleware_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/middleware"
)

func TestHandlerThatDidNotFinishIsNoSuccess(t *testing.T) {
	for logged, handler := range map[string]http.HandlerFunc{
		"500 after 201": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusCreated)
			http.Error(w, "the template failed", http.StatusInternalServerError)
		},
		"5 of the 100 bytes": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			fmt.Fprint(w, `{"id"`)
		},
	} {
		t.Run(logged, func(t *testing.T) {
			f := setUp(t, transactional, global)
			want(t, f.protect(handler), order(), "500 internal")
			f.wantLogged(logged)
			want(t, f.protect(echo), order(), "200")
			f.wantCounts(2, 1)
		})
	}
}

func TestSilenceAfterTheTimeoutIsNoSuccess(t *testing.T) {
	f := setUp(t, leased, middleware.Config{Global: true, ImplicitOK: true, Timeout: time.Millisecond})
	h := f.Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		f.runs.Add(1)
		<-r.Context().Done()
	}))
	want(t, h, order(), "500 outcome-unknown")
	want(t, h, order(), "500 outcome-unknown")
	f.wantLogged(context.DeadlineExceeded.Error())
	f.wantCounts(1, 0)
}

var enveloped = middleware.Config{Global: true, RealStatus: func(_ int, _ http.Header, body []byte) int {
	var envelope struct{ Status int }
	_ = json.Unmarshal(body, &envelope)
	return envelope.Status
}}

func TestRealStatusDecidesTheOutcome(t *testing.T) {
	for _, tt := range []struct {
		construct    constructor
		body         string
		first, retry string
		runs, rows   int64
	}{
		{transactional, `{"status":201}`, "200", "200 again", 1, 1},
		{transactional, `{"status":402}`, "200", "200 again", 1, 0},
		{transactional, `{"status":429}`, "200", "200", 2, 0},
		{transactional, `{"status":500}`, "200", "200", 2, 0},
		{transactional, `unreadable`, "200", "200", 2, 0},
		{leased, `{"status":402}`, "200", "200 again", 1, 1},
		{leased, `{"status":429}`, "200", "200", 2, 2},
		{leased, `{"status":500}`, "500 outcome-unknown", "500 outcome-unknown", 1, 1},
	} {
		t.Run(tt.body, func(t *testing.T) {
			f := setUp(t, tt.construct, enveloped)
			for _, summary := range []string{tt.first, tt.retry} {
				if w := want(t, f.protect(echo), post("text/plain", tt.body), summary); w.Code == http.StatusOK && w.Body.String() != tt.body {
					t.Errorf("the client got %s", w.Body)
				}
			}
			f.wantCounts(tt.runs, tt.rows)
		})
	}
}

func TestRealStatusIsKeptForARefusalTooLargeToStore(t *testing.T) {
	f := setUp(t, transactional, enveloped, idempotent.WithMaxStoredBytes(5))
	want(t, f.protect(echo), post(jsonType, `{"status":402}`), "200")
	want(t, f.protect(echo), post(jsonType, `{"status":402}`), "402 payment-required again")
	f.wantCounts(1, 0)
}

func TestRealStatusIsNotAskedAboutARoutersRefusal(t *testing.T) {
	f := setUp(t, leased, enveloped)
	want(t, f.Wrap(http.NewServeMux()), post(jsonType, `{"status":200}`), "404")
	want(t, f.protect(echo), post(jsonType, `{"status":200}`), "200")
	f.wantCounts(1, 1)
}
