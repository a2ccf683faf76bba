package gen_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestExtensionsAreStoredAndReplayed(t *testing.T) {
	r := newRig(t)
	declined := &idempotent.Problem{Status: 402, Code: "declined", Extensions: map[string]any{
		"reason": "funds", "balance": int64(math.MaxInt64), "a\"b": []string{"x"},
	}}
	m := leased(r, orderOp{}, failing(declined))
	const want = `{"title":"Payment Required","status":402,"code":"declined","a\"b":["x"],"balance":9223372036854775807,"reason":"funds"}`
	wantBody(t, post(m.Handler(), "/", `{}`, keyHeader, "k"), 402, want, false)
	wantBody(t, post(m.Handler(), "/", `{}`, keyHeader, "k"), 402, want, true)
	if status := post(m.StatusHandler(), "/?key=k", "").Body.String(); !strings.Contains(status, `"problem":`+want) {
		t.Errorf("the status is %s", status)
	}
	for _, key := range []string{"k", "first"} {
		_, err := m.Call(t.Context(), key, order{})
		p, _ := errors.AsType[*idempotent.Problem](err)
		if !errors.Is(err, declined) || !reflect.DeepEqual(p.Extensions, map[string]any{"reason": "funds", "balance": json.Number("9223372036854775807"), "a\"b": []any{"x"}}) {
			t.Errorf("got %#v", p)
		}
	}
	r.wantRuns(2)
}

func TestBadExtensionIsLoggedAndLosesNoOutcome(t *testing.T) {
	r := newRig(t)
	h := leased(r, orderOp{}, failing(&idempotent.Problem{Status: 402, Extensions: map[string]any{"Status": 200, "rate": math.NaN(), "reason": "funds"}})).Handler()
	const want = `{"title":"Payment Required","status":402,"code":"payment-required","reason":"funds"}`
	wantBody(t, post(h, "/", `{}`, keyHeader, "k"), 402, want, false)
	wantBody(t, post(h, "/", `{}`, keyHeader, "k"), 402, want, true)
	if r.wantRuns(1); !strings.Contains(r.logged(), `\"Status\" is left out`) || !strings.Contains(r.logged(), `\"rate\" is left out`) {
		t.Errorf("the log is %s", r.logged())
	}
}

func TestAnotherServicesExtensionsAreNotPassedOn(t *testing.T) {
	theirs := func(status int) error {
		p := new(idempotent.Problem)
		return errors.Join(p, json.Unmarshal(fmt.Appendf(nil, `{"status":%d,"code":"theirs","account":"secret"}`, status), p))
	}
	r := newRig(t, idempotent.WithAuthorizer(func(_ context.Context, a idempotent.Access) error {
		if a.ID.Key == "refused" {
			return theirs(403)
		}
		return nil
	}))
	h := transactional(r, orderOp{}, failing(theirs(503))).Handler()
	for _, key := range []string{"k", "refused"} {
		if body := post(h, "/", `{}`, keyHeader, key).Body.String(); !strings.Contains(body, "theirs") || strings.Contains(body, "secret") {
			t.Errorf("got %s", body)
		}
	}
}

func TestMethodChoosesItsStatus(t *testing.T) {
	for _, add := range []func(*rig, orderOp, func(context.Context, order) (order, error)) *gen.Method[order, order]{leased[order, order], transactional[order, order]} {
		r := newRig(t)
		h := add(r, orderOp{Status: 201}, func(ctx context.Context, req order) (order, error) {
			idempotent.SetStatus(ctx, int(req.Amount))
			return req, nil
		}).Handler()
		for chosen, want := range map[int]int{0: 201, 200: 200, 202: 202, 204: 201, 302: 201, 404: 201, 99: 201} {
			body := fmt.Sprintf(`{"amount":%d}`, chosen)
			wantBody(t, post(h, "/", body, keyHeader, body), want, body, false)
			wantBody(t, post(h, "/", body, keyHeader, body), want, body, true)
			if logged := strings.Contains(r.logged(), fmt.Sprintf("SetStatus(%d) is ignored", chosen)); logged != (chosen != 0 && chosen != want) {
				t.Errorf("%d: the log is %s", chosen, r.logged())
			}
		}
		r.wantRuns(7)
	}
	idempotent.SetStatus(t.Context(), 200) // as in a unit test of the method
}

func TestHeadersCanHaveOtherNames(t *testing.T) {
	r := newRig(t, idempotent.WithHeaderNames("x-request-key", "X-Cached"))
	m := leased(r, orderOp{}, echo)
	h := m.Handler()
	wantBody(t, post(h, "/", `{}`, "X-Request-Key", "k"), 200, `{"amount":0}`, false)
	for _, name := range []string{"X-Request-Key", keyHeader} {
		again := post(h, "/", `{}`, name, "k")
		if wantBody(t, again, 200, `{"amount":0}`, true); again.Header().Get("X-Cached") != "true" {
			t.Errorf("the headers are %v", again.Header())
		}
	}
	if status := post(m.StatusHandler(), "/", "", "X-Request-Key", "k").Body.String(); !strings.Contains(status, "completed") {
		t.Errorf("the status is %s", status)
	}
	wantProblem(t, post(h, "/", `{}`), 400, "key-missing", "the x-request-key header")
	wantProblem(t, post(h, "/", `{}`, "X-Request-Key", "a", keyHeader, "b"), 400, "key-invalid", "two different")
	r.wantRuns(1)
}

func TestQuotedKeyMayHaveParameters(t *testing.T) {
	r := newRig(t)
	h := leased(r, orderOp{}, echo).Handler()
	wantBody(t, post(h, "/", `{}`, keyHeader, `a"b`), 200, `{"amount":0}`, false)
	for _, value := range []string{`"a\"b";x`, `"a\"b"; x=1.5;y=?0;z=:AQ==:;t=a/b;d=@1`, `"a\"b";s="q\", ;"`, `"a\"b";x=1, "a\"b";x=2`} {
		wantBody(t, post(h, "/", `{}`, keyHeader, value), 200, `{"amount":0}`, true)
	}
	for _, value := range []string{`"a\"b";`, `"a\"b"x`, `"a\"b";x="`, `"a\"b";x, "c"`, `"a\`, `"`} {
		wantProblem(t, post(h, "/", `{}`, keyHeader, value), 400, "key-invalid", "closing quote")
	}
	wantBody(t, post(h, "/", `{}`, keyHeader, `a"b;x`), 200, `{"amount":0}`, false) // all of a bare key counts
	r.wantRuns(2)
}

func TestEach401CarriesAChallenge(t *testing.T) {
	r := newRig(t, idempotent.WithChallenge(`Bearer realm="api"`))
	nobody := []gen.Scope{{Name: "user", Value: func(context.Context) (string, error) { return "", nil }}}
	for want, h := range map[string]http.Handler{
		`Bearer realm="api"`: leased(r, orderOp{Scopes: nobody}, echo).Handler(),
		"":                   leased(r, orderOp{}, failing(&idempotent.Problem{Status: 403})).Handler(),
		"Basic": leased(r, orderOp{Keyspace: "own"}, func(ctx context.Context, _ order) (order, error) {
			idempotent.ResponseHeader(ctx).Set("WWW-Authenticate", "Basic")
			return order{}, &idempotent.Problem{Status: 401}
		}).Handler(),
	} {
		if w := post(h, "/", `{}`, keyHeader, "k"); w.Header().Get("WWW-Authenticate") != want || w.Code < 401 || w.Code > 403 {
			t.Errorf("got %d %v, want %q", w.Code, w.Header(), want)
		}
	}
}

func TestHeaderOptionsRefuseWhatCannotBeSent(t *testing.T) {
	for _, option := range []idempotent.Option{
		idempotent.WithChallenge(""), idempotent.WithChallenge("Bearer\r\nSet-Cookie: a"), idempotent.WithHeaderNames("X-Key:", ""), idempotent.WithHeaderNames("", "a b"),
	} {
		if err := gen.NewWrapper(newRig(t).store, option).Start(); err == nil || !strings.Contains(err.Error(), "With") {
			t.Errorf("got %v", err)
		}
	}
}

func TestFieldForTheKeyHeaderGetsTheBareKey(t *testing.T) {
	type keyed struct {
		Key string `header:"idempotency-key"`
	}
	h := leased(newRig(t), gen.Operation[keyed, string]{}, func(_ context.Context, req keyed) (string, error) { return req.Key, nil }).Handler()
	wantBody(t, post(h, "/", "", keyHeader, `"k";v=1`), 200, `"k"`, false)
}
