package gen_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestBadRequestsAreNamedAndDoNotUseUpTheKey(t *testing.T) {
	r := newRig(t)
	h := leased(r, orderOp{Scopes: byTenant, Status: 201}, echo).Handler()
	for body, cause := range map[string]string{
		`{"amount":`:                      "ends too soon",
		`{"amount":1,}`:                   "not valid JSON at byte 13",
		`{"amount":"1"}`:                  `member "amount": expected an integer that fits 64 bits, got string`,
		`{"amount":1.5}`:                  `member "amount"`,
		`{"amount":99999999999999999999}`: `member "amount"`,
		`{"amont":1}`:                     `unknown member "amont"`,
		"{\"note\":\"\xff\"}":             "not valid UTF-8",
		`{"amount":1}{"amount":2}`:        "more data",
		`{"amount":1}]`:                   "more data",
		`[1]`:                             "expected an object, got array",
		`{"amount":-1}`:                   "must not be negative",
		strings.Repeat("[", 100_000):      "exceeded max depth",
	} {
		wantProblem(t, post(h, "/", body, keyHeader, "k"), 400, "request-invalid", cause)
	}
	wantProblem(t, post(h, "/", `{"note":"`+strings.Repeat("x", 1<<20)+`"}`, keyHeader, "k"), 413, "request-too-large", "1048576")
	wantProblem(t, post(h, "/", `amount=1`, keyHeader, "k", "Content-Type", "application/x-www-form-urlencoded"), 415, "unsupported-media-type", "")
	wantProblem(t, post(h, "/", `{}`, keyHeader, "k", "Content-Encoding", "gzip"), 415, "unsupported-media-type", "")
	r.wantRuns(0)
	wantBody(t, post(h, "/", `{"amount":1}`, keyHeader, "k"), 201, `{"amount":1}`, false)
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestBodyOfUnknownLengthIsReadOnlyToTheLimit(t *testing.T) {
	body, w := new(endless), httptest.NewRecorder()
	req := httptest.NewRequest(http.MethodPost, "/", io.NopCloser(body))
	req.Header.Set(keyHeader, "k")
	leased(newRig(t, idempotent.WithMaxRequestBytes(1000)), orderOp{}, echo).Handler().ServeHTTP(w, req)
	if wantProblem(t, w, 413, "request-too-large", "1000"); body.read > 1001 {
		t.Fatalf("read %d bytes", body.read)
	}
}

func TestSpellingsOfOneRequestAreReplays(t *testing.T) {
	h := leased(newRig(t), orderOp{}, echo).Handler()
	wantBody(t, post(h, "/", `{"amount":1,"note":""}`, keyHeader, `a"b`), 200, `{"amount":1}`, false)
	for _, body := range []string{"\uFEFF{\"amount\":1}\r\n", `{ "note": null, "\u0061mount": 1 }`, `{"Amount":1}`} {
		for _, media := range []string{"application/json; charset=UTF-8", "Application/JSON", "application/vnd.api+json"} {
			wantBody(t, post(h, "/", body, keyHeader, `"a\"b"`, keyHeader, `a"b`, "Content-Type", media), 200, `{"amount":1}`, true)
		}
	}
	wantBody(t, post(h, "/", "", keyHeader, "empty", "Content-Type", "text/plain"), 200, `{"amount":0}`, false)
	wantBody(t, post(h, "/", "null", keyHeader, "empty"), 200, `{"amount":0}`, true)
	wantProblem(t, post(h, "/", `{"amount":2}`, keyHeader, `a"b`), 422, "key-reused", "")
}

func TestUnknownMembersCanBeAllowed(t *testing.T) {
	h := leased(newRig(t, idempotent.AllowUnknownFields()), orderOp{}, echo).Handler()
	wantBody(t, post(h, "/", `{"amount":1,"new":2}`, keyHeader, "k"), 200, `{"amount":1}`, false)
}

// untouchable fails any test that reaches the store.
type untouchable struct{ idempotent.Store }

func TestBadKeysAreRefusedBeforeTheStore(t *testing.T) {
	handler := func(op orderOp, opts ...idempotent.Option) http.Handler {
		return gen.Leased(gen.NewWrapper(untouchable{}, opts...), op, echo).Handler()
	}
	wantProblem(t, post(handler(orderOp{}), "/", ""), 400, "key-missing", keyHeader)
	lenient := handler(orderOp{NoKeyRun: true})
	for key, cause := range map[string]string{
		"": "blank", " ": "blank", `""`: "blank", `" "`: "blank", "é": "ASCII", "a\tb": "ASCII",
		`"a`: "quote", `"a"b`: "quote", `"a", "b"`: "quote", `"a\n"`: "quote",
		strings.Repeat("k", 256): "256 bytes", strings.Repeat("k", 10_000): "limit is 255",
	} {
		wantProblem(t, post(lenient, "/", "", keyHeader, key), 400, "key-invalid", cause)
	}
	wantProblem(t, post(lenient, "/", "", keyHeader, "a", keyHeader, "b"), 400, "key-invalid", "two different")
	wantBody(t, post(lenient, "/", ""), 200, `{"amount":0}`, false)

	strict := leased(newRig(t, idempotent.WithKeyValidator(idempotent.UUIDKey)), orderOp{}, echo).Handler()
	for _, key := range []string{"1", "00000000-0000-0000-0000-000000000000"} {
		wantProblem(t, post(strict, "/", "", keyHeader, key), 400, "key-invalid", "UUID")
	}
	if err := idempotent.UUIDKey("8E03978E-40d5-43e8-bc93-6894a57f9324"); err != nil {
		t.Error(err)
	}
}

// Paging is exported so that a pointer to it can be set when embedded.
type Paging struct {
	Limit *uint8 `query:"limit"`
}

type cancellation struct {
	ID    int64     `path:"id"`
	Tags  []string  `query:"tag"`
	Trace string    `header:"X-Trace"`
	When  time.Time `json:"when,omitzero"`
	*Paging
}

func TestPathQueryAndHeaderFields(t *testing.T) {
	r, mux := newRig(t), http.NewServeMux()
	h := leased(r, gen.Operation[*cancellation, *cancellation]{}, echo).Handler()
	mux.Handle("POST /orders/{id}/cancel", h)
	const want = `{"ID":1,"Tags":["a","b"],"Trace":"","Limit":5}`
	wantBody(t, post(mux, "/orders/1/cancel?tag=a&tag=b&limit=5", `{"ID":2,"Trace":"forged","Limit":9}`, keyHeader, "k"), 200, want, false)
	wantBody(t, post(mux, "/orders/1/cancel?limit=5&tag=a&tag=b", "", keyHeader, "k", "X-Trace", "new"), 200, want, true)
	wantProblem(t, post(mux, "/orders/2/cancel?tag=a&tag=b&limit=5", "", keyHeader, "k"), 422, "key-reused", "")
	wantProblem(t, post(mux, "/orders/1/cancel?tag=a&tag=b", "", keyHeader, "k"), 422, "key-reused", "")
	for target, cause := range map[string]string{
		"/orders/x/cancel":                 `path value "id": expected an integer`,
		"/orders/1/cancel?limit=256":       `query value "limit"`,
		"/orders/1/cancel?limit=1&limit=2": "twice",
		"/orders/1/cancel?tag=%zz":         "query string",
		"/orders/1/cancel?tag=%ff":         "UTF-8",
	} {
		wantProblem(t, post(mux, target, "", keyHeader, "new"), 400, "request-invalid", cause)
	}
	wantProblem(t, post(mux, "/orders/1/cancel", `{"when":"today"}`, keyHeader, "new"), 400, "request-invalid", `member "when"`)
	wantProblem(t, post(h, "/unrouted", "", keyHeader, "new"), 400, "request-invalid", `path value "id": it is empty`)
	r.wantRuns(1)
}

func TestPathCountsEvenWithHashNone(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/{id}", leased(newRig(t), gen.Operation[cancellation, int]{HashNone: true},
		func(context.Context, cancellation) (int, error) { return 7, nil }).Handler())
	wantBody(t, post(mux, "/1?tag=a", "", keyHeader, "k"), 200, "7", false)
	wantBody(t, post(mux, "/1?tag=b", "", keyHeader, "k"), 200, "7", true)
	wantProblem(t, post(mux, "/2", "", keyHeader, "k"), 422, "key-reused", "")
}

func TestKeyAndLabelFromFields(t *testing.T) {
	type meta struct {
		ID int `json:"id"`
	}
	type event struct {
		Meta  *meta  `json:"meta"`
		Order string `json:"order"`
	}
	r := newRig(t)
	m := leased(r, gen.Operation[event, event]{KeyField: "Meta.ID", Label: "Order"}, echo)
	wantProblem(t, post(m.Handler(), "/", `{}`, keyHeader, "ignored"), 400, "key-missing", `"meta.id"`)
	wantProblem(t, post(m.Handler(), "/", `{"meta":{"id":0}}`), 400, "key-missing", "")
	const body = `{"meta":{"id":7},"order":"a\u0000\u001b[2J"}`
	wantBody(t, post(m.Handler(), "/", body), 200, body, false)
	if res, err := m.Call(t.Context(), "", event{&meta{7}, "a\x00\x1b[2J"}); err != nil || !res.Replayed {
		t.Fatalf("got %+v, %v", res, err)
	}
	view, _ := r.store.Get(t.Context(), idempotent.ID{Scope: "*", Key: "7"})
	if view.Record.Label != "a\uFFFD\uFFFD[2J" {
		t.Fatalf("the label is %q", view.Record.Label)
	}
}

func FuzzKeyHeader(f *testing.F) {
	for _, seed := range []string{"a", `"a"`, `"a\"b\\"`, `"`, `"\`, " ", "é", `"a";x=1`, `a\b`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		var key string
		r := newRig(t, idempotent.WithKeyValidator(func(k string) error { key = k; return nil }))
		h := leased(r, orderOp{}, echo).Handler()
		if w := post(h, "/", "", keyHeader, value); w.Code != http.StatusOK {
			wantProblem(t, w, 400, "key-invalid", "")
			return
		}
		if len(key) > 255 || strings.TrimSpace(key) == "" || strings.ContainsFunc(key, func(c rune) bool { return c < ' ' || c > '~' }) {
			t.Fatalf("%q was accepted as %q", value, key)
		}
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(key) + `"`
		wantBody(t, post(h, "/", "", keyHeader, quoted), 200, `{"amount":0}`, true)
	})
}
