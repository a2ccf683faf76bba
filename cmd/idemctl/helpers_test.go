package main

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// A shell runs idemctl as an operator would.
type shell struct {
	*testing.T
	env    map[string]string
	target target
	stdin  string
}

// sqliteShell has a migrated store.
func sqliteShell(t *testing.T) *shell {
	sh := newShell(t, target{url: filepath.Join(t.TempDir(), "my app.db")})
	sh.ok("migrate")
	return sh
}

func newShell(t *testing.T, tg target) *shell {
	if tg.prefix == "" {
		tg.prefix = defaultPrefix
	}
	return &shell{T: t, env: map[string]string{storeVariable: tg.url}, target: tg}
}

// A result is what a run printed.
type result struct {
	t        *testing.T
	out, log string
}

func (sh *shell) exits(want int, args ...string) result {
	sh.Helper()
	if sh.target.schema != "" {
		args = append(args, "--schema", sh.target.schema)
	}
	if sh.target.prefix != defaultPrefix {
		args = append(args, "--prefix", sh.target.prefix)
	}
	var out, log strings.Builder
	a := &app{in: strings.NewReader(sh.stdin), out: &out, log: &log, getenv: func(name string) string { return sh.env[name] }}
	if code := a.run(sh.Context(), args); code != want {
		sh.Errorf("idemctl %q exited with %d, want %d:\n%s%s", args, code, want, &out, &log)
	}
	return result{sh.T, out.String(), log.String()}
}

func (sh *shell) ok(args ...string) result {
	sh.Helper()
	return sh.exits(0, args...)
}

func (sh *shell) fails(args ...string) result {
	sh.Helper()
	return sh.exits(1, args...)
}

// says ignores the width of columns.
func (r result) says(wants ...string) result {
	r.t.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(r.out+r.log), " "), want) {
			r.t.Errorf("want %q in:\n%s%s", want, r.out, r.log)
		}
	}
	return r
}

func (r result) omits(unwanted ...string) {
	r.t.Helper()
	for _, text := range unwanted {
		if strings.Contains(r.out+r.log, text) {
			r.t.Errorf("found %q in %q", text, r.out+r.log)
		}
	}
}

func (sh *shell) check(err error) {
	sh.Helper()
	if err != nil {
		sh.Fatal(err)
	}
}

func (sh *shell) store() admin.Store {
	e, address, err := sh.target.parse()
	sh.check(err)
	store, closeStore, err := sh.target.open(sh.Context(), e, address)
	sh.check(err)
	sh.Cleanup(closeStore)
	return store
}

type invoice struct{ Tenant, Number string }

// A service pays invoices on the shell's store. Until it is mended, each payment
// finishes a step and then fails, which leaves its outcome unknown.
type service struct {
	*shell
	pay    *gen.Method[invoice, any]
	runs   int
	mended bool
	during func()
}

func (sh *shell) service(opts ...idempotent.Option) *service {
	s := &service{shell: sh, during: func() {}}
	w := gen.NewWrapper(sh.store(), append(opts, idempotent.WithLogger(slog.New(slog.DiscardHandler)))...)
	op := gen.Operation[invoice, any]{Name: "pay", Label: "Number", Scopes: []gen.Scope{{Name: "tenant", Field: "Tenant"}}}
	s.pay = gen.Leased(w, op, func(ctx context.Context, in invoice) (any, error) {
		s.runs++
		s.during()
		_, err := idempotent.Step(ctx, "charge", func(context.Context) (string, error) { return "ch_" + in.Number, nil })
		if !s.mended {
			err = errors.New("the line went dead")
		}
		return "paid " + in.Number, err
	})
	sh.check(w.Start())
	sh.Cleanup(func() { sh.check(w.Shutdown(context.Background())) })
	return s
}

// want compares the result, or the code of the error.
func (s *service) want(key string, in invoice, want string) {
	s.Helper()
	res, err := s.pay.Call(s.Context(), key, in)
	if p, ok := errors.AsType[*idempotent.Problem](err); ok {
		res.Value = p.Code
	}
	if res.Value != want {
		s.Errorf("key %s: got %v (%v), want %s", key, res.Value, err, want)
	}
}

var inv7 = invoice{"acme", "INV-7"}

const unknown = "outcome-unknown"

func settleArgs(more ...string) []string {
	return append([]string{"settle", "--reason", "ticket 81"}, more...)
}
