// Package formats_test shows that what each release stored is still understood.
//
// A folder in testdata holds the records of one format version, for each store.
// Never change one. For a new version, run: go test -write testdata/v2
package formats_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

var writeTo = flag.String("write", "", "folder in which to record today's format")

func TestMain(m *testing.M) { testserver.Main(m) }

type payment struct {
	Invoice string `json:"invoice"`
	Amount  int64  `json:"amount"`
}

type operation = gen.Operation[payment, payment]

var secret = bytes.Repeat([]byte{7}, 32)

// A story is a call that left a record, and what its retry must get.
type story struct {
	key   string
	op    operation
	opts  []idempotent.Option
	ended error
	want  string
}

var stories = []story{
	{key: "completed", want: `201 true /payments/1 {"invoice":"charged then","amount":9007199254740993}`},
	{key: "failed", ended: &idempotent.Problem{Status: 402, Code: "declined"}, want: `402 true /payments/1 {"title":"Payment Required","status":402,"code":"declined"}`},
	{key: "held", ended: errors.New("crash"), want: `"code":"outcome-unknown"`},
	{key: "resumed", op: operation{Rerun: true}, ended: errors.New("crash"), want: `201  /payments/1 {"invoice":"charged then"`},
	{key: "retryable", ended: &idempotent.Problem{Status: 429}, want: `201  /payments/1 {"invoice":"charged then"`},
	{key: "omitted", opts: []idempotent.Option{idempotent.WithMaxStoredBytes(60)}, want: `"code":"response-not-stored"`},
	{key: "sealed", opts: []idempotent.Option{idempotent.WithSealing(secret), idempotent.WithHashSecret(secret)}, want: `201 true /payments/1 {"invoice":"charged then"`},
	{key: "sealed step", op: operation{Rerun: true}, opts: []idempotent.Option{idempotent.WithSealing(secret)}, ended: errors.New("crash"), want: `201  /payments/1 {"invoice":"charged then"`},
	{key: "reference", want: `201 true /payments/1 {"invoice":"rebuilt","amount":9007199254740993}`, op: operation{
		Rebuild: gen.RebuildFrom("Amount", func(_ context.Context, amount int64) (payment, error) { return payment{"rebuilt", amount}, nil }),
	}},
}

// send makes the story's call. If its step runs, that returns "charged " and when.
func (s story) send(store idempotent.Store, when string, end error, amount string) string {
	op := s.op
	op.Name, op.Keyspace, op.Label, op.Status, op.TTL = "billing.pay", "billing", "Invoice", http.StatusCreated, 100*365*24*time.Hour
	op.Scopes = []gen.Scope{{Name: "tenant", Value: func(context.Context) (string, error) { return "acme é/1", nil }}}
	wrapper := gen.NewWrapper(store, append(s.opts, idempotent.WithLogger(slog.New(slog.DiscardHandler)))...)
	m := gen.Leased(wrapper, op, func(ctx context.Context, p payment) (_ payment, err error) {
		idempotent.ResponseHeader(ctx).Set("Location", "/payments/1")
		if p.Invoice, err = idempotent.Step(ctx, "charge", func(context.Context) (string, error) { return "charged " + when, nil }); err != nil {
			return p, err
		}
		return p, end
	})
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"invoice":"INV-1","amount":`+amount+`}`))
	r.Header.Set("Idempotency-Key", s.key)
	w := httptest.NewRecorder()
	m.Handler().ServeHTTP(w, r)
	return fmt.Sprint(w.Code, " ", w.Header().Get("Idempotent-Replayed"), " ", w.Header().Get("Location"), " ", w.Body)
}

func TestStoredRecordsStillOpen(t *testing.T) {
	const amount = "9007199254740993"
	for file, open := range map[string]opener{"postgres.sql": openPostgres, "sqlite.sql": openSQLite, "redis.txt": openRedis} {
		if *writeTo != "" {
			store, dump := open(t, "")
			for _, s := range stories {
				s.send(store, "then", s.ended, amount)
			}
			check(t, os.MkdirAll(*writeTo, 0o755))
			check(t, os.WriteFile(filepath.Join(*writeTo, file), []byte(dump()), 0o644))
		}
		versions := must(filepath.Glob("testdata/*/" + file))
		if len(versions) == 0 {
			t.Fatalf("there is no %s", file)
		}
		for _, path := range versions {
			t.Run(path, func(t *testing.T) {
				store, _ := open(t, string(must(os.ReadFile(path))))
				for _, s := range stories {
					if got := s.send(store, "now", nil, "1"); !strings.Contains(got, "key-reused") {
						t.Errorf("%s, with another amount: %s", s.key, got)
					}
					if got := s.send(store, "now", nil, amount); !strings.Contains(got, s.want) {
						t.Errorf("%s: got %s, want %s", s.key, got, s.want)
					}
				}
			})
		}
	}
}
