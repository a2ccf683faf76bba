package gen_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/client"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestAnotherServicesAnswerSaysNothingOfThisMethodsEffect(t *testing.T) {
	for _, answer := range []string{"401 scope-missing", "403 forbidden", "402 declined", "404 not-found", "422 key-reused", "429 slow-down"} {
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			var p idempotent.Problem
			_, _ = fmt.Sscan(answer, &p.Status, &p.Code)
			w.WriteHeader(p.Status)
			_ = json.NewEncoder(w).Encode(p)
		}))
		defer other.Close()
		c, _ := client.New(other.URL, &http.Client{Transport: &client.Transport{MaxTries: 1}})
		charge := func(ctx context.Context, o order) (order, error) {
			var res idempotent.Result[order]
			return o, fmt.Errorf("after charging: %w", client.Call(ctx, c, client.Route{Method: "POST", Path: "/"}, "k", o, &res))
		}
		r := newRig(t)
		h := leased(r, orderOp{}, charge).Handler()
		for range 3 {
			wantProblem(t, post(h, "/", "", keyHeader, "k"), 500, "outcome-unknown", "")
		}
		r.wantRuns(1)
		if _, err := transactional(r, orderOp{}, charge).Call(t.Context(), "tx", order{}); idempotent.IsFinal(err) {
			t.Errorf("%s became this service's final answer", answer)
		}
	}
}

func TestAnotherServicesAnswerCanBeMapped(t *testing.T) {
	var theirs idempotent.Problem
	_ = json.Unmarshal([]byte(`{"status":402,"code":"card-declined"}`), &theirs)
	r := newRig(t, idempotent.WithError(&idempotent.Problem{Status: 402, Code: "card-declined"}, 402, "declined"))
	h := leased(r, orderOp{}, failing(&theirs)).Handler()
	for range 2 {
		wantProblem(t, post(h, "/", "", keyHeader, "k"), 402, "declined", "")
	}
	r.wantRuns(1)
}

func TestNestedWrappersRefusalIsNotTheOuterAnswer(t *testing.T) {
	r := newRig(t)
	inner := leased(r, orderOp{}, echo)
	_, _ = inner.Call(t.Context(), "used", order{Amount: 1})
	for key, amount := range map[string]int64{"used": 2, "": 1, "invalid": -1} {
		_, err := leased(r, orderOp{}, func(ctx context.Context, o order) (order, error) {
			_, err := inner.Call(ctx, key, order{Amount: amount})
			return o, err
		}).Call(t.Context(), "outer"+key, order{})
		if !errors.Is(err, idempotent.ErrOutcomeUnknown) {
			t.Errorf("inner key %q: %v", key, err)
		}
	}
}

func TestKeyThatAProxyJoinedIsOneKey(t *testing.T) {
	r := newRig(t)
	h := leased(r, orderOp{}, echo).Handler()
	for key, joined := range map[string][]string{
		"K":        {"K, K", "K, K, K", `"K", "K"`, `"K","K"`, `K, "K"`},
		"a,b":      {"a,b, a,b"},
		"0123abcd": {"0123abcd,0123abcd"},
	} {
		wantBody(t, post(h, "/", "", keyHeader, key), 200, `{"amount":0}`, false)
		for _, value := range joined {
			wantBody(t, post(h, "/", "", keyHeader, value), 200, `{"amount":0}`, true)
		}
	}
	for _, other := range []string{"K,K", "K, KK", `"K, K"`} {
		wantBody(t, post(h, "/", "", keyHeader, other), 200, `{"amount":0}`, false)
	}
	r.wantRuns(6)
}

func TestAnswerThatAsksAgainLeavesTheKeyFree(t *testing.T) {
	for _, first := range []idempotent.Response{{Status: 307}, {Status: 308}, {Status: 409}, {Status: 404, Unused: true}} {
		r := newRig(t)
		m := leased(r, gen.Operation[order, idempotent.Response]{}, func(ctx context.Context, o order) (idempotent.Response, error) {
			if o.Amount == 2 {
				return idempotent.Response{Status: 201}, nil
			}
			if first.Status == 409 {
				idempotent.ResponseHeader(ctx).Set("Retry-After", "1")
			}
			return first, nil
		})
		wantBody(t, post(m.Handler(), "/", `{"amount":1}`, keyHeader, "k"), first.Status, "", false)
		wantBody(t, post(m.Handler(), "/", `{"amount":2}`, keyHeader, "k"), 201, "", false)
	}
}

func TestCredentialsGoToTheFirstCallerOnly(t *testing.T) {
	r, names := newRig(t), []string{"authorization", "Proxy-Authorization", "Authentication-Info", "X-Auth-Token", "X-API-Key", "X-CSRF-Token"}
	h := leased(r, orderOp{}, func(ctx context.Context, o order) (order, error) {
		for _, name := range names {
			idempotent.ResponseHeader(ctx).Set(name, "secret")
		}
		idempotent.ResponseHeader(ctx).Set("X-Authorization-Code", "A1")
		return o, nil
	}).Handler()
	first, replay := post(h, "/", "", keyHeader, "k").Header(), post(h, "/", "", keyHeader, "k").Header()
	view, _ := r.store.Get(t.Context(), global("k"))
	if strings.Count(fmt.Sprint(first), "secret") != len(names) || strings.Contains(fmt.Sprint(replay, string(view.Record.Detail)), "secret") || replay.Get("X-Authorization-Code") == "" {
		t.Errorf("first %v, replay %v, stored %s", first, replay, view.Record.Detail)
	}
}

func TestEmptyChunkedBodyRunsAMethodWithNoBodyFields(t *testing.T) {
	req := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(""))
	req.ContentLength, req.Header = -1, http.Header{keyHeader: {"k"}, "Content-Type": {"application/json"}}
	w := httptest.NewRecorder()
	leased(newRig(t), gen.Operation[Paging, Paging]{}, echo).Handler().ServeHTTP(w, req)
	wantBody(t, w, 200, `{"Limit":null}`, false)
}

type sqlError string

func (e sqlError) Error() string    { return "SQLSTATE " + string(e) }
func (e sqlError) SQLState() string { return string(e) }

func TestLeasedAnswerAfterAPassingFaultIsNotFinal(t *testing.T) {
	r := newRig(t, idempotent.WithErrorMapper(func(error) *idempotent.Problem { return &idempotent.Problem{Status: 404} }))
	for state, final := range map[sqlError]bool{"55P03": false, "53300": false, "23505": true} {
		if _, err := leased(r, orderOp{}, failing(state)).Call(t.Context(), string(state), order{}); idempotent.IsFinal(err) != final {
			t.Errorf("%s: %v", state, err)
		}
	}
}
