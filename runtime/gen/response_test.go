package gen_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestReplayKeepsMethodHeadersButNoCookies(t *testing.T) {
	h := leased(newRig(t), orderOp{Status: 201}, func(ctx context.Context, o order) (order, error) {
		header := idempotent.ResponseHeader(ctx)
		header.Set("Location", "/orders/1")
		header.Set("Content-Length", "1")
		header["set-cookie"] = []string{"session=secret"}
		return o, nil
	}).Handler()
	first, replay := post(h, "/", "", keyHeader, "k"), post(h, "/", "", keyHeader, "k")
	if got := fmt.Sprint(first.Header()); got != "map[Content-Type:[application/json] Location:[/orders/1] Set-Cookie:[session=secret]]" {
		t.Errorf("first: %s", got)
	}
	if got := fmt.Sprint(replay.Header()); got != "map[Content-Type:[application/json] Idempotent-Replayed:[true] Location:[/orders/1]]" {
		t.Errorf("replay: %s", got)
	}
}

func TestMethodWithNoResult(t *testing.T) {
	h := leased(newRig(t), gen.Operation[gen.NoRequest, idempotent.NoResult]{},
		func(context.Context, gen.NoRequest) (idempotent.NoResult, error) {
			return idempotent.NoResult{}, nil
		}).Handler()
	wantBody(t, post(h, "/", "", keyHeader, "k"), 204, "", false)
	wantBody(t, post(h, "/", "{}", keyHeader, "k"), 204, "", true)
}

func TestDirectCallsAgreeFromTheFirst(t *testing.T) {
	type receipt struct {
		Secret string `json:"-"`
		Big    any
	}
	m := leased(newRig(t), gen.Operation[*order, receipt]{}, func(_ context.Context, o *order) (receipt, error) {
		o.Amount++ // after the hash was taken
		return receipt{"hidden", int64(1<<53 + 1)}, nil
	})
	for _, replayed := range []bool{false, true} {
		res, err := m.Call(t.Context(), "k", &order{Amount: 1})
		if want := (receipt{"", json.Number("9007199254740993")}); err != nil || res.Value != want || res.Replayed != replayed {
			t.Fatalf("got %+v, %v", res, err)
		}
	}
	if _, err := m.Call(t.Context(), "nil", nil); !errors.Is(err, idempotent.ErrRequestInvalid) || !idempotent.IsFinal(err) {
		t.Fatal(err)
	}
}

func TestResultOverTheLimitIsAnsweredOnce(t *testing.T) {
	r := newRig(t, idempotent.WithMaxStoredBytes(100))
	m := transactional(r, orderOp{}, echo)
	body := `{"amount":0,"note":"` + strings.Repeat("x", 100) + `"}`
	wantBody(t, post(m.Handler(), "/", body, keyHeader, "k"), 200, body, false)
	wantProblem(t, post(m.Handler(), "/", body, keyHeader, "k"), 410, "response-not-stored", "")
	if s, err := m.Lookup(t.Context(), "k"); err != nil || s.State != idempotent.StateCompleted || !errors.Is(s.Err, idempotent.ErrResponseNotStored) {
		t.Fatalf("got %+v, %v", s, err)
	}
	r.wantRuns(1)
}

func TestResultThatCannotBeEncoded(t *testing.T) {
	nan := func(context.Context, order) (float64, error) { return math.NaN(), nil }
	r := newRig(t)
	h := leased(r, gen.Operation[order, float64]{Rerun: true}, nan).Handler()
	wantProblem(t, post(h, "/", "", keyHeader, "leased"), 500, "internal", "")
	wantProblem(t, post(h, "/", "", keyHeader, "leased"), 410, "response-not-stored", "")
	r.wantRuns(1)

	h = transactional(r, gen.Operation[order, float64]{}, nan).Handler()
	wantProblem(t, post(h, "/", "", keyHeader, "rolled back"), 500, "internal", "")
	wantProblem(t, post(h, "/", "", keyHeader, "rolled back"), 500, "internal", "")
	r.wantRuns(3)
}

func TestErrorsBecomeProblems(t *testing.T) {
	errStock, errMapped := errors.New("out of stock"), errors.New("mapped")
	r := newRig(t, idempotent.WithError(errStock, 409, "out-of-stock"), idempotent.WithErrorMapper(func(err error) *idempotent.Problem {
		if errors.Is(err, errMapped) {
			return &idempotent.Problem{Status: 404}
		}
		return nil
	}))
	for i, c := range []struct {
		err    error
		status int
		code   string
		final  bool
	}{
		{fmt.Errorf("secret: %w", errStock), 409, "out-of-stock", true},
		{errMapped, 404, "not-found", true},
		{fmt.Errorf("secret: %w", &idempotent.Problem{Status: 402, Code: "declined"}), 402, "declined", true},
		{&idempotent.Problem{Status: 425}, 425, "too-early", false},
		{&idempotent.Problem{Status: 200, Code: "odd"}, 500, "odd", false},
		{idempotent.Retryable(fmt.Errorf("secret: %w", errStock)), 503, "unavailable", false},
		{errors.New("secret"), 500, "internal", false},
		{(*idempotent.Problem)(nil), 500, "internal", false},
	} {
		m, key := transactional(r, orderOp{}, failing(c.err)), fmt.Sprint(i)
		first, second := post(m.Handler(), "/", "", keyHeader, key), post(m.Handler(), "/", "", keyHeader, key)
		wantProblem(t, first, c.status, c.code, "")
		wantBody(t, second, c.status, first.Body.String(), c.final)
		if strings.Contains(first.Body.String(), "secret") || (first.Header().Get("Retry-After") != "") != (c.status == 503) {
			t.Errorf("%v was sent as %v %s", c.err, first.Header(), first.Body)
		}
		if _, err := m.Call(t.Context(), key, order{}); idempotent.IsFinal(err) != c.final || errors.Is(err, errStock) != errors.Is(c.err, errStock) {
			t.Errorf("%v came back as %v", c.err, err)
		}
	}
}

func TestLogsCarryTheCauseAndNeverTheKeyOrBody(t *testing.T) {
	r := newRig(t)
	h := leased(r, orderOp{Name: "orders.create"}, func(context.Context, order) (order, error) { panic("the cause") }).Handler()
	wantProblem(t, post(h, "/", `{"note":"private"}`, keyHeader, "private"), 500, "outcome-unknown", "")
	log := r.logged()
	for _, want := range []string{"the cause", "orders.create", "key_digest=715dc8493c36", "settle", "response_test.go"} {
		if !strings.Contains(log, want) || strings.Contains(log, "private") {
			t.Fatalf("want %q and no key or body in: %s", want, log)
		}
	}
}

func TestConflictStatusesAndTheWriterCanBeReplaced(t *testing.T) {
	for want, opts := range map[[2]int][]idempotent.Option{{422, 409}: nil, {409, 425}: {idempotent.WithConflictStatus(409, 425)}} {
		var h http.Handler
		h = leased(newRig(t, opts...), orderOp{}, func(_ context.Context, o order) (order, error) {
			wantProblem(t, post(h, "/", `{"amount":1}`, keyHeader, "k"), want[0], "key-reused", "")
			w := post(h, "/", "", keyHeader, "k")
			if wantProblem(t, w, want[1], "in-progress", ""); w.Header().Get("Retry-After") != "1" {
				t.Errorf("headers: %v", w.Header())
			}
			return o, nil
		}).Handler()
		wantBody(t, post(h, "/", "", keyHeader, "k"), 200, `{"amount":0}`, false)
	}
	r := newRig(t, idempotent.WithProblemWriter(func(w http.ResponseWriter, _ *http.Request, p *idempotent.Problem) {
		http.Error(w, p.Error(), p.Status)
	}))
	wantBody(t, post(transactional(r, orderOp{}, failing(errors.New("secret"))).Handler(), "/", "", keyHeader, "k"),
		500, "internal: The request failed on the server.\n", false)
}

func TestRebuildStoresOnlyTheReference(t *testing.T) {
	r := newRig(t)
	var broken error
	m := leased(r, orderOp{Rerun: true, Rebuild: gen.RebuildFrom("Amount", func(_ context.Context, amount int64) (order, error) {
		return order{amount, "rebuilt"}, broken
	})}, echo)
	const body = `{"amount":9007199254740993,"note":"sensitive"}`
	wantBody(t, post(m.Handler(), "/", body, keyHeader, "k"), 200, body, false)
	if view, _ := r.store.Get(t.Context(), idempotent.ID{Scope: "*", Key: "k"}); string(view.Record.Body) != "9007199254740993" {
		t.Fatalf("stored %s", view.Record.Body)
	}
	broken = &idempotent.Problem{Status: 404}
	wantProblem(t, post(m.Handler(), "/", body, keyHeader, "k"), 503, "unavailable", "")
	wantProblem(t, post(m.StatusHandler(), "/?key=k", ""), 503, "unavailable", "")
	broken = nil
	wantBody(t, post(m.Handler(), "/", body, keyHeader, "k"), 200, `{"amount":9007199254740993,"note":"rebuilt"}`, true)
	if s, err := m.Lookup(t.Context(), "k"); err != nil || s.Value.Note != "rebuilt" {
		t.Fatalf("got %+v, %v", s, err)
	}
	wantProblem(t, post(gen.Leased(gen.NewWrapper(r.store), orderOp{Name: "1"}, echo).Handler(), "/", body, keyHeader, "k"), 503, "unavailable", "")
	r.wantRuns(1)
}

func TestStatusHandlerShowsEveryState(t *testing.T) {
	mux := http.NewServeMux()
	status := func(key, want string) {
		t.Helper()
		for _, w := range []interface{ String() string }{
			post(mux, "/status/"+key, "").Body, post(mux, "/status?key="+key, "").Body, post(mux, "/status", "", keyHeader, key).Body,
		} {
			if !strings.HasPrefix(w.String(), want) {
				t.Errorf("%s: got %s, want %s", key, w, want)
			}
		}
	}
	ends := map[string]error{"failed": &idempotent.Problem{Status: 402}, "unknown": errors.New("x"), "refused": &idempotent.Problem{Status: 429}}
	ends["stepped"] = ends["refused"]
	m := leased(newRig(t), orderOp{Scopes: byTenant, Status: 201}, func(ctx context.Context, o order) (order, error) {
		status(o.Note, `{"state":"processing","created_at":"`)
		if o.Note == "stepped" {
			_, _ = idempotent.Step(ctx, "one", func(context.Context) (int, error) { return 1, nil })
		}
		return o, ends[o.Note]
	})
	mux.Handle("/status", m.StatusHandler())
	mux.Handle("/status/{key}", m.StatusHandler())
	for key, want := range map[string]string{
		"done":    `{"state":"completed","status":201,"response":{"amount":0,"note":"done"},`,
		"failed":  `{"state":"failed","status":402,"problem":{"title":"Payment Required",`,
		"unknown": `{"state":"unknown",`,
		"refused": `{"state":"absent"}`,
		"stepped": `{"state":"retryable",`,
	} {
		status(key, `{"state":"absent"}`)
		post(m.Handler(), "/", `{"note":"`+key+`"}`, keyHeader, key)
		status(key, want)
	}
	wantProblem(t, post(mux, "/status", ""), 400, "key-missing", "")
}
