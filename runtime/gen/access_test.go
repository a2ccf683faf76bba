package gen_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestScopesKeepKeysApart(t *testing.T) {
	r := newRig(t)
	m := leased(r, orderOp{Scopes: byTenant}, echo)
	callers := [][2]string{{"a", "1"}, {"b", "1"}, {"a:b", "c"}, {"a", "b:c"}, {"*", "1"}, {"billing/a", "1"}, {"a\x00\xff", "1"}}
	for _, replayed := range []bool{false, true} {
		for i, c := range callers {
			if res, err := m.Call(asTenant(t.Context(), c[0]), c[1], order{Amount: int64(i)}); err != nil || res.Replayed != replayed {
				t.Fatalf("%q: %+v, %v", c, res, err)
			}
		}
	}
	for _, op := range []orderOp{{}, {Scopes: byTenant, Keyspace: "billing"}} {
		if _, err := leased(r, op, echo).Call(asTenant(t.Context(), "a"), "1", order{Amount: 99}); err != nil {
			t.Fatal(err)
		}
	}
	r.wantRuns(int64(len(callers) + 2))
	if s, err := m.Lookup(asTenant(t.Context(), "c"), "1"); err != nil || s.State != idempotent.StateAbsent {
		t.Fatalf("another tenant sees %+v, %v", s, err)
	}
}

func TestEncodeScope(t *testing.T) {
	for got, want := range map[string]string{
		idempotent.EncodeScope(""):               "*",
		idempotent.EncodeScope("", "acme", "42"): "acme,42",
		idempotent.EncodeScope("", "acme,42"):    "acme%2C42",
		idempotent.EncodeScope("billing", "a|b"): "billing/a%7Cb",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCallerWithNoScopeIsRefused(t *testing.T) {
	r := newRig(t)
	m := leased(r, orderOp{Scopes: byTenant}, echo)
	for _, ctx := range []context.Context{t.Context(), asTenant(t.Context(), ""), asTenant(t.Context(), strings.Repeat("x", 2000))} {
		_, err := m.Call(ctx, "k", order{})
		_, lookupErr := m.Lookup(ctx, "k")
		if !errors.Is(err, idempotent.ErrScopeMissing) || !errors.Is(lookupErr, idempotent.ErrScopeMissing) {
			t.Errorf("got %v and %v", err, lookupErr)
		}
	}
	anonymous := []gen.Scope{{Name: "user", Value: func(context.Context) (string, error) { return "", errors.New("secret") }}}
	wantProblem(t, post(leased(r, orderOp{Scopes: anonymous}, echo).Handler(), "/", "", keyHeader, "k"), 401, "scope-missing", "could not be identified")
	r.wantRuns(0)
}

func TestOneKeyOnTwoOperations(t *testing.T) {
	r := newRig(t)
	create, refund := leased(r, orderOp{Name: "create"}, echo), leased(r, orderOp{Name: "refund"}, echo)
	wantBody(t, post(create.Handler(), "/", "", keyHeader, "k"), 200, `{"amount":0}`, false)
	wantProblem(t, post(refund.Handler(), "/", "", keyHeader, "k"), 422, "key-reused", "")
	wantProblem(t, post(refund.StatusHandler(), "/", "", keyHeader, "k"), 422, "key-reused", "")
	r.wantRuns(1)
}

func TestAuthorizerGuardsClaimReplayAndLookUp(t *testing.T) {
	var refusal error
	var seen idempotent.Access
	r := newRig(t, idempotent.WithAuthorizer(func(_ context.Context, a idempotent.Access) error {
		seen = a
		return refusal
	}))
	m := leased(r, orderOp{Name: "create", Scopes: byTenant}, echo)

	refusal = errors.New("secret")
	wantProblem(t, post(m.Handler(), "/", `{"amount":2}`, keyHeader, "k"), 403, "forbidden", "may not")
	refusal = nil
	wantBody(t, post(m.Handler(), "/", `{"amount":1}`, keyHeader, "k"), 200, `{"amount":1}`, false)
	if want := (idempotent.Access{Operation: "create", ID: idempotent.ID{Scope: "acme", Key: "k"}, Scopes: []string{"acme"}, Request: order{Amount: 1}}); !reflect.DeepEqual(seen, want) {
		t.Errorf("the authorizer saw %+v", seen)
	}
	refusal = &idempotent.Problem{Status: 404}
	wantProblem(t, post(m.Handler(), "/", `{"amount":1}`, keyHeader, "k"), 404, "not-found", "")
	wantProblem(t, post(m.StatusHandler(), "/", "", keyHeader, "k"), 404, "not-found", "")
	r.wantRuns(1)
}

func TestScopeFromAFieldNeedsAnAuthorizerOverHTTP(t *testing.T) {
	op := orderOp{Scopes: []gen.Scope{{Name: "tenant", Field: "Note"}}}
	open := newRig(t)
	m := leased(open, op, echo)
	for _, tenant := range []string{"a", "b"} {
		if res, err := m.Call(t.Context(), "k", order{Note: tenant}); err != nil || res.Replayed {
			t.Fatalf("got %+v, %v", res, err)
		}
	}
	if s, err := m.Lookup(t.Context(), "k", "b"); err != nil || s.Value.Note != "b" {
		t.Fatalf("got %+v, %v", s, err)
	}
	if _, err := m.Call(t.Context(), "k", order{}); !idempotent.IsFinal(err) {
		t.Fatalf("with no tenant: %v", err)
	}
	wantProblem(t, post(m.Handler(), "/", `{"note":"a"}`, keyHeader, "k"), 500, "internal", "")
	wantProblem(t, post(m.StatusHandler(), "/?key=k&tenant=a", ""), 500, "internal", "")
	routed := op
	routed.Routed = true
	if leased(open, routed, echo); !strings.Contains(fmt.Sprint(open.Start()), "WithAuthorizer") {
		t.Error("a route was accepted with no authorizer")
	}

	m = leased(newRig(t, idempotent.WithAuthorizer(func(ctx context.Context, a idempotent.Access) error {
		if a.Scopes[0] != ctx.Value(tenantKey{}) {
			return errors.New("another tenant")
		}
		return nil
	})), op, echo)
	wantBody(t, post(m.Handler(), "/", `{"note":"acme"}`, keyHeader, "k"), 200, `{"amount":0,"note":"acme"}`, false)
	wantProblem(t, post(m.Handler(), "/", `{"note":"other"}`, keyHeader, "k"), 403, "forbidden", "")
	wantProblem(t, post(m.StatusHandler(), "/?key=k&tenant=other", ""), 403, "forbidden", "")
}

func TestWebhooksStatusIsNotServedToStrangers(t *testing.T) {
	op := orderOp{KeyField: "Note", Decode: func(*http.Request) (order, error) { return order{Note: "event"}, nil }}
	m := leased(newRig(t), op, echo)
	wantBody(t, post(m.Handler(), "/", ""), 200, `{"amount":0,"note":"event"}`, false)
	wantProblem(t, post(m.StatusHandler(), "/?key=event", ""), 500, "internal", "")
}
