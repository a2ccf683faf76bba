package gen_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

func TestMalformedQueryIsNotAnAbsentKey(t *testing.T) {
	m := leased(newRig(t), orderOp{}, echo)
	post(m.Handler(), "/", `{"amount":5}`, keyHeader, "a;b")
	wantProblem(t, post(m.StatusHandler(), "/?key=a;b", "", keyHeader, "of the look-up"), http.StatusBadRequest, "request-invalid", "query string")
}

func TestRemovedBodyIsNotAZeroRequest(t *testing.T) {
	r := newRig(t)
	h := leased(r, orderOp{}, echo).Handler()
	removes := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = nil
		h.ServeHTTP(w, r)
	})
	wantProblem(t, post(removes, "/", `{"amount":5}`, keyHeader, "k"), http.StatusBadRequest, "request-invalid", "does not put it back")
	r.wantRuns(0)
	bare, w := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
	bare.Header.Set(keyHeader, "k")
	removes.ServeHTTP(w, bare)
	wantBody(t, w, http.StatusOK, `{"amount":0}`, false)
}

func TestParameterThatNoLongerParsesDoesNotHideTheKey(t *testing.T) {
	type request[Count any] struct {
		Count Count  `query:"count"`
		Key   string `header:"Request-Id"`
	}
	store := memstore.New()
	before := instance(t, store, gen.Operation[request[string], request[string]]{KeyField: "Key"}, echo).Handler()
	after := instance(t, store, gen.Operation[request[int], request[int]]{KeyField: "Key"}, echo).Handler()
	if w := post(before, "/?count=two", "", "Request-Id", "k"); w.Code != http.StatusOK {
		t.Fatal(w.Body)
	}
	wantProblem(t, post(after, "/?count=two", "", "Request-Id", "k"), http.StatusServiceUnavailable, "unavailable", "")
	wantProblem(t, post(after, "/?count=two", "", "Request-Id", "new"), http.StatusBadRequest, "request-invalid", "count")
}

func TestResponseWithNoFinalStatusIsNotStored(t *testing.T) {
	r := newRig(t)
	m := transactional(r, gen.Operation[order, idempotent.Response]{}, func(context.Context, order) (idempotent.Response, error) {
		return idempotent.Response{Status: http.StatusContinue}, nil
	})
	for range 2 {
		_, _ = m.Call(t.Context(), "k", order{})
	}
	r.wantRuns(2)
}
