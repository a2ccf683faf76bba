package gen_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

// In a synctest bubble, the race detector runs all timers on one shadow stack, and
// can crash when two threads fire them at once. It finds races on one thread just
// as well, and the store suites run this package on many.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	m.Run()
}

type order struct {
	Amount int64  `json:"amount"`
	Note   string `json:"note,omitempty"`
}

func (o order) Validate() error {
	if o.Amount < 0 {
		return errors.New("amount must not be negative")
	}
	return nil
}

type tenantKey struct{}

func asTenant(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, tenantKey{}, name)
}

var byTenant = []gen.Scope{{Name: "tenant", Value: func(ctx context.Context) (string, error) {
	name, ok := ctx.Value(tenantKey{}).(string)
	if !ok {
		return "", errors.New("not signed in")
	}
	return name, nil
}}}

// A rig is a wrapper on a store in memory, with its log and a count of runs.
type rig struct {
	*gen.Wrapper
	t       *testing.T
	store   *memstore.TxStore[struct{}]
	runs    atomic.Int64
	methods int

	mu  sync.Mutex
	log bytes.Buffer
}

func newRig(t *testing.T, opts ...idempotent.Option) *rig {
	t.Helper()
	r := &rig{t: t, store: memstore.WithTx(struct{}{})}
	r.Wrapper = gen.NewWrapper(r.store, append(opts, idempotent.WithLogger(slog.New(slog.NewTextHandler(r, nil))))...)
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Shutdown(context.Background()) })
	return r
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) wantRuns(want int64) {
	r.t.Helper()
	if got := r.runs.Load(); got != want {
		r.t.Fatalf("the method ran %d times, want %d", got, want)
	}
}

// name gives each method that has none a name of its own.
func (r *rig) name(given string) string {
	r.methods++
	return cmp.Or(given, strconv.Itoa(r.methods))
}

func leased[R, T any](r *rig, op gen.Operation[R, T], fn func(context.Context, R) (T, error)) *gen.Method[R, T] {
	op.Name = r.name(op.Name)
	return gen.Leased(r.Wrapper, op, func(ctx context.Context, req R) (T, error) {
		r.runs.Add(1)
		return fn(ctx, req)
	})
}

func transactional[R, T any](r *rig, op gen.Operation[R, T], fn func(context.Context, R) (T, error)) *gen.Method[R, T] {
	op.Name = r.name(op.Name)
	return gen.Transactional(r.Wrapper, r.store, op, func(ctx context.Context, _ struct{}, req R) (T, error) {
		r.runs.Add(1)
		return fn(ctx, req)
	})
}

type orderOp = gen.Operation[order, order]

func echo[R any](_ context.Context, req R) (R, error) { return req, nil }

func failing(err error) func(context.Context, order) (order, error) {
	return func(context.Context, order) (order, error) { return order{}, err }
}

// post sends a request as tenant acme. Headers are name, value, name, value.
func post(h http.Handler, target, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(asTenant(context.Background(), "acme"), http.MethodPost, target, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

const keyHeader = "Idempotency-Key"

func wantProblem(t *testing.T, w *httptest.ResponseRecorder, status int, code, detail string) {
	t.Helper()
	var p idempotent.Problem
	err := json.Unmarshal(w.Body.Bytes(), &p)
	if err != nil || w.Code != status || p.Status != status || p.Code != code || p.Title == "" || !strings.Contains(p.Detail, detail) ||
		w.Header().Get("Content-Type") != "application/problem+json" {
		t.Errorf("got %d %.300s, want %d %s saying %q", w.Code, w.Body, status, code, detail)
	}
}

func wantBody(t *testing.T, w *httptest.ResponseRecorder, status int, body string, replayed bool) {
	t.Helper()
	if w.Code != status || w.Body.String() != body || (w.Header().Get("Idempotent-Replayed") == "true") != replayed {
		t.Errorf("got %d %.300s %v, want %d %.300s, replayed: %v", w.Code, w.Body, w.Header(), status, body, replayed)
	}
}

var quiet = idempotent.WithLogger(slog.New(slog.DiscardHandler))
