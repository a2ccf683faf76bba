package middleware_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/middleware"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

const (
	jsonType = "application/json"
	formType = "application/x-www-form-urlencoded"
)

var global = middleware.Config{Global: true}

// A fixture is middleware on SQLite, with a table for its handlers' effects.
type fixture struct {
	*middleware.Middleware
	t     *testing.T
	store *sqlitestore.Store
	runs  atomic.Int64
	log   bytes.Buffer
}

type constructor = func(*sqlitestore.Store, middleware.Config, ...idempotent.Option) (*middleware.Middleware, error)

func leased(s *sqlitestore.Store, c middleware.Config, opts ...idempotent.Option) (*middleware.Middleware, error) {
	return middleware.New(s, c, opts...)
}

func transactional(s *sqlitestore.Store, c middleware.Config, opts ...idempotent.Option) (*middleware.Middleware, error) {
	return middleware.NewTransactional(s, c, opts...)
}

func setUp(t *testing.T, construct constructor, c middleware.Config, opts ...idempotent.Option) *fixture {
	t.Helper()
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "test.db"))
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	_, err = store.DB().Exec("CREATE TABLE effects (n integer)")
	must(t, err)
	f := &fixture{t: t, store: store}
	f.Middleware, err = construct(store, c, append(opts, idempotent.WithLogger(slog.New(slog.NewTextHandler(&f.log, nil))))...)
	must(t, err)
	t.Cleanup(func() { must(t, f.Shutdown(context.Background())) })
	return f
}

// protect wraps a handler that has an effect, and then answers as respond does.
func (f *fixture) protect(respond http.HandlerFunc) http.Handler {
	return f.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.runs.Add(1)
		exec := f.store.DB().ExecContext
		if tx, ok := idempotent.TxFrom[*sql.Tx](r.Context()); ok {
			exec = tx.ExecContext
		}
		if _, err := exec(r.Context(), "INSERT INTO effects VALUES (1)"); err != nil {
			f.t.Error(err)
		}
		respond(w, r)
	}))
}

func (f *fixture) wantCounts(runs, rows int64) {
	f.t.Helper()
	var got int64
	must(f.t, f.store.DB().QueryRow("SELECT count(*) FROM effects").Scan(&got))
	if f.runs.Load() != runs || got != rows {
		f.t.Errorf("%d runs and %d rows, want %d and %d", f.runs.Load(), got, runs, rows)
	}
}

func (f *fixture) wantLogged(text string) {
	f.t.Helper()
	if !strings.Contains(f.log.String(), text) {
		f.t.Errorf("the log lacks %q:\n%s", text, &f.log)
	}
}

func echo(w http.ResponseWriter, r *http.Request) {
	w.WriteHeader(http.StatusOK)
	_, _ = io.Copy(w, r.Body)
}

// request returns a request with the key "k". line is a method and a target.
func request(line, contentType, body string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	r.Header.Set("Idempotency-Key", "k")
	if contentType != "" {
		r.Header.Set("Content-Type", contentType)
	}
	return r
}

func post(contentType, body string) *http.Request { return request("POST /orders", contentType, body) }

func order() *http.Request { return post(jsonType, `{"amount":5}`) }

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// want serves r, and checks its status, followed by any problem's code and by
// "again" for a replay.
func want(t *testing.T, h http.Handler, r *http.Request, summary string) *httptest.ResponseRecorder {
	t.Helper()
	w := serve(h, r)
	got := strconv.Itoa(w.Code)
	if w.Header().Get("Content-Type") == "application/problem+json" {
		var p idempotent.Problem
		must(t, json.Unmarshal(w.Body.Bytes(), &p))
		got += " " + p.Code
	}
	if w.Header().Get("Idempotent-Replayed") == "true" {
		got += " again"
	}
	if got != summary {
		t.Errorf("got %s, want %s: %s", got, summary, w.Body)
	}
	return w
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
