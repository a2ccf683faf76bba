package idemtest_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const (
	schema = "CREATE TABLE orders (n int); CREATE TABLE outbox (n int)"
	order  = "INSERT INTO orders VALUES (1)"
	outbox = "INSERT INTO outbox VALUES (1)"
)

var quiet = idempotent.WithLogger(slog.New(slog.DiscardHandler))

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A report takes what idemtest tells a test.
type report struct {
	testing.TB
	failures, logs []string
}

func (r *report) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func (r *report) Logf(format string, args ...any) {
	r.logs = append(r.logs, fmt.Sprintf(format, args...))
}

// wantFailure checks that one failure says all these things. With none, there must be no failure.
func (r *report) wantFailure(says ...string) {
	r.Helper()
	for _, failure := range r.failures {
		all := len(says) > 0
		for _, text := range says {
			all = all && strings.Contains(failure, text)
		}
		if all {
			return
		}
	}
	if len(says)+len(r.failures) > 0 {
		r.TB.Errorf("want a failure that says %q, got:\n%s", says, strings.Join(r.failures, "\n"))
	}
}

func (r *report) wantLog(text string) {
	r.Helper()
	if logs := strings.Join(r.logs, "\n"); !strings.Contains(logs, text) {
		r.TB.Errorf("want %q in the log, got:\n%s", text, logs)
	}
}

// A world is what outlives a crash.
type world struct {
	db *sql.DB // may be nil

	mu    sync.Mutex
	calls idemtest.Effects
	known map[string]string
}

func newWorld(t *testing.T, db *sql.DB) *world {
	for statement := range strings.SplitSeq(schema, ";") {
		if db != nil {
			_, err := db.Exec(statement)
			must(t, err)
		}
	}
	return &world{db: db, calls: idemtest.Effects{}, known: map[string]string{}}
}

// call is a provider, which has one effect for each key, and one for each call without a key.
func (w *world) call(effect, key string) (id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if key == "" || w.known[key] == "" {
		w.calls[effect]++
		w.known[key] = rand.Text()
	}
	return w.known[key]
}

func (w *world) charge(ctx context.Context) (string, error) {
	return w.call("charges", idempotent.DownstreamKey(ctx, "charge")), nil
}

func (w *world) effects() (idemtest.Effects, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.db == nil {
		return w.calls, nil
	}
	var orders, queued int
	err := w.db.QueryRow("SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM outbox)").Scan(&orders, &queued)
	w.calls["orders"], w.calls["outbox"] = orders, queued
	return w.calls, err
}

func postgres(t *testing.T) *pgxpool.Pool {
	pool, err := pgxpool.New(context.Background(), testserver.Postgres(t))
	must(t, err)
	t.Cleanup(pool.Close)
	must(t, pgstore.New(pool).Migrate(t.Context()))
	return pool
}

func exec(ctx context.Context, db interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}, query string) (string, error) {
	_, err := db.ExecContext(ctx, query)
	return "done", err
}

type op = gen.Operation[gen.NoRequest, string]

func serve[T any](w *gen.Wrapper, m *gen.Method[gen.NoRequest, T]) (idemtest.Service, error) {
	send := func(key string) (any, error) { return m.Call(context.Background(), key, gen.NoRequest{}) }
	return idemtest.Service{Send: send, Shutdown: w.Shutdown}, w.Start()
}

// leased and transactional wrap fn as generated code would.
func leased[S idempotent.Store, T any](o gen.Operation[gen.NoRequest, T], fn func(context.Context) (T, error), opts ...idempotent.Option) func(S) (idemtest.Service, error) {
	return func(store S) (idemtest.Service, error) {
		w := gen.NewWrapper(store, append(opts, quiet)...)
		if o.Name = "pay"; o.Resume || o.Async {
			o.Background = background.New
		}
		return serve(w, gen.Leased(w, o, func(ctx context.Context, _ gen.NoRequest) (T, error) { return fn(ctx) }))
	}
}

func transactional[TX any](o op, fn func(context.Context, TX) (string, error)) func(idempotent.TxStore[TX]) (idemtest.Service, error) {
	return func(store idempotent.TxStore[TX]) (idemtest.Service, error) {
		w := gen.NewWrapper(store, quiet)
		if o.Name = "order"; o.Async {
			o.Background = background.New
		}
		return serve(w, gen.Transactional(w, store, o, func(ctx context.Context, tx TX, _ gen.NoRequest) (string, error) { return fn(ctx, tx) }))
	}
}
