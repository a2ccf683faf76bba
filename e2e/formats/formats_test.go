// Package formats_test shows that what each release stored is still understood.
//
// A folder in testdata holds the records of one format version, for each store.
// Never change one that was released. To record today's in the files that are missing:
// go test -write testdata/v2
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

const versions = 2

func TestMain(m *testing.M) { testserver.Main(m) }

type payment struct {
	Invoice string `json:"invoice"`
	Amount  int64  `json:"amount"`
}

type operation = gen.Operation[payment, payment]

const century = 100 * 365 * 24 * time.Hour

var (
	secret = bytes.Repeat([]byte{7}, 32)
	keyed  = []idempotent.Option{idempotent.WithHashSecret(secret)}
	quiet  = idempotent.WithLogger(slog.New(slog.DiscardHandler))
)

// A story is a call that left a record, and what its retry must get.
type story struct {
	key   string
	since int // the first version that has it, if not 1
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
	{key: "keyed", since: 2, opts: keyed, want: `201 true /payments/1 {"invoice":"charged then","amount":9007199254740993}`},
	{key: "keyed step", since: 2, op: operation{Rerun: true}, opts: keyed, ended: errors.New("crash"), want: `201  /payments/1 {"invoice":"charged then"`},
}

// downstreamKeys are those that the first release gives the stories that run again.
var downstreamKeys = map[string]string{
	"resumed":     "76bb3315-d1a1-8f20-afe3-0fda1b1bd5ef",
	"retryable":   "1ff51043-1c0e-8d49-b4d9-52f3c0a9f78c",
	"sealed step": "49b1f043-9c0d-8cc4-96c4-54a5aef286a1",
	"keyed step":  "43657264-4aaa-8a7d-a184-2ea612b61c99",
}

// send makes the story's call. If its step runs, that returns "charged " and when.
// downstream is empty unless the method ran.
func (s story) send(store idempotent.Store, when string, end error, amount string) (answer, downstream string) {
	op := s.op
	op.Name, op.Keyspace, op.Label, op.Status, op.TTL = "billing.pay", "billing", "Invoice", http.StatusCreated, century
	op.Scopes = []gen.Scope{{Name: "tenant", Value: func(context.Context) (string, error) { return "acme é/1", nil }}}
	wrapper := gen.NewWrapper(store, append(s.opts, quiet)...)
	m := gen.Leased(wrapper, op, func(ctx context.Context, p payment) (_ payment, err error) {
		downstream = idempotent.DownstreamKey(ctx, "ship")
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
	return fmt.Sprint(w.Code, " ", w.Header().Get("Idempotent-Replayed"), " ", w.Header().Get("Location"), " ", w.Body), downstream
}

const amount = "9007199254740993"

func (s story) check(t *testing.T, store idempotent.Store) {
	if got, downstream := s.send(store, "now", nil, "1"); !strings.Contains(got, "key-reused") || downstream != "" {
		t.Errorf("%s, with another amount: %s", s.key, got)
	}
	got, downstream := s.send(store, "now", nil, amount)
	if !strings.Contains(got, s.want) {
		t.Errorf("%s: got %s, want %s", s.key, got, s.want)
	}
	if want := downstreamKeys[s.key]; downstream != want {
		t.Errorf("%s: the downstream key is %q, want %q", s.key, downstream, want)
	}
}

func write(t *testing.T, path string, open opener) {
	if _, err := os.Stat(path); err == nil {
		return
	}
	store, dump := open(t, "")
	for _, s := range stories {
		s.send(store, "then", s.ended, amount)
	}
	for _, u := range unfinished {
		u.leave(t, store)
	}
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(dump()), 0o644))
}

var stores = []struct {
	file  string
	since int
	open  opener
}{{"postgres.sql", 1, openPostgres}, {"sqlite.sql", 1, openSQLite}, {"redis.txt", 1, openRedis}, {"mysql.sql", 2, openMySQL}}

func TestStoredRecordsStillOpen(t *testing.T) {
	for _, kind := range stores {
		if *writeTo != "" {
			write(t, filepath.Join(*writeTo, kind.file), kind.open)
		}
		for version := kind.since; version <= versions; version++ {
			path := fmt.Sprintf("testdata/v%d/%s", version, kind.file)
			t.Run(path, func(t *testing.T) {
				store, _ := kind.open(t, string(must(os.ReadFile(path))))
				for _, s := range stories {
					if s.since <= version {
						s.check(t, store)
					}
				}
				for _, u := range unfinished {
					if u.since <= version {
						t.Run(u.key, func(t *testing.T) { u.check(t, store) })
					}
				}
			})
		}
	}
}
