package middleware_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/middleware"
)

func TestStatusDecidesTheOutcome(t *testing.T) {
	const unknown = "500 outcome-unknown"
	type outcome struct {
		first, retry string // the handler's status stands for %d
		runs, rows   int64
	}
	replayed := outcome{"%d", "%d again", 1, 1}
	rolledBack, rerun := outcome{"%d", "%d", 2, 0}, outcome{"%d", "%d", 2, 2}
	for _, tt := range []struct {
		statuses                     []int
		transactional, leased, rerun outcome
	}{
		{[]int{200, 201, 303}, replayed, replayed, replayed},
		{[]int{400, 402, 404, 409, 422}, outcome{"%d", "%d again", 1, 0}, replayed, replayed},
		{[]int{401, 403, 425, 429}, rolledBack, rerun, rerun},
		{[]int{408, 500, 503}, rolledBack, outcome{unknown, unknown, 1, 1}, rerun},
	} {
		for _, status := range tt.statuses {
			check := func(name string, construct constructor, c middleware.Config, o outcome) {
				t.Run(fmt.Sprint(name, "/", status), func(t *testing.T) {
					f := setUp(t, construct, c)
					h := f.protect(func(w http.ResponseWriter, _ *http.Request) {
						w.WriteHeader(status)
						fmt.Fprint(w, "its own\x00\xff words")
					})
					for _, summary := range []string{o.first, o.retry} {
						w := want(t, h, order(), strings.Replace(summary, "%d", fmt.Sprint(status), 1))
						if summary != unknown && w.Body.String() != "its own\x00\xff words" {
							t.Errorf("the body is %q", w.Body)
						}
					}
					f.wantCounts(o.runs, o.rows)
				})
			}
			check("transactional", transactional, global, tt.transactional)
			check("leased", leased, global, tt.leased)
			check("rerun", leased, middleware.Config{Global: true, Rerun: true}, tt.rerun)
		}
	}
}

func TestPanicAfterWritingIsNotASuccess(t *testing.T) {
	crash := func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
		panic("out of tea")
	}
	f := setUp(t, transactional, global)
	want(t, f.protect(crash), order(), "500 internal")
	want(t, f.protect(echo), order(), "200")
	f.wantCounts(2, 1)
	f.wantLogged("out of tea")

	f = setUp(t, leased, global)
	want(t, f.protect(crash), order(), "500 outcome-unknown")
	want(t, f.protect(echo), order(), "500 outcome-unknown")
	f.wantCounts(1, 1)
}

func TestSilenceIsASuccessOnlyIfAllowed(t *testing.T) {
	silent := func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Location", "/orders/1") }
	f := setUp(t, transactional, global)
	want(t, f.protect(silent), order(), "500 internal")
	f.wantLogged("the handler wrote nothing")
	f.wantCounts(1, 0)

	f = setUp(t, transactional, middleware.Config{Global: true, ImplicitOK: true})
	want(t, f.protect(silent), order(), "200")
	if h := want(t, f.protect(silent), order(), "200 again").Header(); h.Get("Location") != "/orders/1" {
		t.Errorf("the headers are %v", h)
	}
	f.wantCounts(1, 1)
}

func TestSafeMethodsPassThrough(t *testing.T) {
	f := setUp(t, leased, global)
	for _, method := range []string{"GET", "HEAD", "OPTIONS", "TRACE"} {
		want(t, f.protect(echo), request(method+" /orders", "", ""), "200")
	}
	f.wantCounts(4, 4)
}

func TestKeyIsRequiredUnlessNoKeyRun(t *testing.T) {
	keyless := func() *http.Request {
		r := order()
		r.Header.Del("Idempotency-Key")
		return r
	}
	f := setUp(t, transactional, global)
	want(t, f.protect(echo), keyless(), "400 key-missing")
	f.wantCounts(0, 0)

	f = setUp(t, transactional, middleware.Config{Global: true, NoKeyRun: true})
	want(t, f.protect(echo), keyless(), "200")
	want(t, f.protect(echo), keyless(), "200")
	f.wantCounts(2, 2)
}

func TestScopesDoNotShareKeys(t *testing.T) {
	var tenant string
	f := setUp(t, transactional, middleware.Config{Scope: func(context.Context) (string, error) { return tenant, nil }})
	h := f.protect(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, tenant) })
	want(t, h, order(), "401 scope-missing")
	for _, summary := range []string{"200", "200 again"} {
		for _, tenant = range []string{"acme", "globex"} {
			if w := want(t, h, order(), summary); w.Body.String() != tenant {
				t.Errorf("%s got the answer of %s", tenant, w.Body)
			}
		}
	}
	f.wantCounts(2, 2)
}

func TestDuplicateOfARunningHandlerIsRefused(t *testing.T) {
	for _, construct := range []constructor{leased, transactional} {
		f := setUp(t, construct, global)
		want(t, f.protect(func(w http.ResponseWriter, r *http.Request) {
			want(t, f.protect(echo), order(), "409 in-progress")
			echo(w, r)
		}), order(), "200")
		f.wantCounts(1, 1)
	}
}

func TestHangingUpDoesNotCancelTheHandler(t *testing.T) {
	f := setUp(t, transactional, global)
	ctx, hangUp := context.WithCancel(t.Context())
	h := f.protect(func(w http.ResponseWriter, r *http.Request) {
		echo(w, r)
		if hangUp(); r.Context().Err() != nil {
			t.Error("the handler was cancelled")
		}
	})
	want(t, h, order().WithContext(ctx), "200")
	want(t, h, order(), "200 again")
	f.wantCounts(1, 1)
}

func TestHandlerPastItsTimeoutIsRolledBack(t *testing.T) {
	f := setUp(t, transactional, middleware.Config{Global: true, Timeout: time.Second})
	want(t, f.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tx, _ := idempotent.TxFrom[*sql.Tx](r.Context())
		_, err := tx.Exec("INSERT INTO effects VALUES (1)")
		must(t, err)
		echo(w, r)
		<-r.Context().Done()
	})), order(), "500 internal")
	f.wantCounts(0, 0)
}

func TestAuthorizerSeesTheRequestBeforeAReplay(t *testing.T) {
	f := setUp(t, leased, global, idempotent.WithAuthorizer(func(_ context.Context, a idempotent.Access) error {
		if req, _ := a.Request.(middleware.Request); req.HTTP.Header.Get("Role") == "guest" {
			return fmt.Errorf("guests may not use %s", req.Path)
		}
		return nil
	}))
	want(t, f.protect(echo), order(), "200")
	guest := order()
	guest.Header.Set("Role", "guest")
	want(t, f.protect(echo), guest, "403 forbidden")
	f.wantCounts(1, 1)
}

func TestStatusHandlerAndShutdown(t *testing.T) {
	f := setUp(t, transactional, global)
	want(t, f.protect(echo), order(), "200")
	body := want(t, f.StatusHandler(), request("GET /status", "", ""), "200").Body.String()
	if !strings.HasPrefix(body, `{"state":"completed","status":200,"response":{"amount":5}`) {
		t.Errorf("the status is %s", body)
	}
	must(t, f.Shutdown(t.Context()))
	want(t, f.protect(echo), order(), "503 unavailable")
}

func TestBadConfigIsRefused(t *testing.T) {
	scope := func(context.Context) (string, error) { return "acme", nil }
	failure := func(_ *middleware.Middleware, err error) error { return err }
	store := memstore.WithTx[*sql.Tx](nil)
	for text, err := range map[string]error{
		"either Config.Scope":  failure(middleware.New(store, middleware.Config{})),
		"or Config.Global":     failure(middleware.New(store, middleware.Config{Scope: scope, Global: true})),
		"duration is negative": failure(middleware.New(store, middleware.Config{Scope: scope, TTL: -1})),
		"the store is nil":     failure(middleware.New(nil, global)),
		"WithLease":            failure(middleware.New(store, global, idempotent.WithLease(0))),
		"Isolation needs":      failure(middleware.New(store, middleware.Config{Global: true, Isolation: sql.LevelSerializable})),
		"Rerun is not for":     failure(middleware.NewTransactional(store, middleware.Config{Global: true, Rerun: true})),
	} {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want an error with %q", err, text)
		}
	}
}

func TestProtectingTwiceIsAnErrorThatIsNotStored(t *testing.T) {
	f := setUp(t, transactional, global)
	want(t, f.Wrap(f.protect(echo)), order(), "500 internal")
	want(t, f.protect(echo), order(), "200")
	f.wantCounts(1, 1)

	f = setUp(t, leased, middleware.Config{Global: true, Rerun: true})
	want(t, f.Wrap(f.protect(echo)), order(), "500 internal")
	f.wantLogged("same scope and key")
	want(t, f.protect(echo), order(), "200")
	f.wantCounts(1, 1)
}
