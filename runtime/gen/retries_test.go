package gen_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/iotest"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

type referenced struct {
	Reference string `json:"reference"`
}

func (r *referenced) Validate() error {
	if r.Reference == "" {
		r.Reference = rand.Text()
	}
	return nil
}

func TestDownstreamKeyIsTheSameWhenValidateFillsInAnID(t *testing.T) {
	keys := map[string]bool{}
	h := transactional(newRig(t), gen.Operation[referenced, int]{}, func(ctx context.Context, _ referenced) (int, error) {
		keys[idempotent.DownstreamKey(ctx, "charge")] = true
		return 0, errors.New("rolled back")
	}).Handler()
	post(h, "/", `{}`, keyHeader, "k")
	if post(h, "/", `{}`, keyHeader, "k"); len(keys) != 1 {
		t.Errorf("%d downstream keys", len(keys))
	}
}

func TestRetryWhoseBodyTimesOutIsNotRefusedForGood(t *testing.T) {
	h := leased(newRig(t), orderOp{}, echo).Handler()
	post(h, "/", `{"amount":1}`, keyHeader, "k")
	r, w := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", iotest.ErrReader(os.ErrDeadlineExceeded)), httptest.NewRecorder()
	r.Header.Set(keyHeader, "k")
	if h.ServeHTTP(w, r); idempotent.IsFinal(&idempotent.Problem{Status: w.Code}) {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

type euroOnly string

func (c *euroOnly) UnmarshalText(text []byte) error {
	if *c = euroOnly(text); *c != "EUR" {
		return errors.New("unknown currency")
	}
	return nil
}

type keyedPayment[C any] struct {
	Currency C `json:"currency"`
	Data     struct {
		Currency C      `json:"currency"`
		ID       string `json:"id"`
	} `json:"data"`
}

func TestRetryIsLookedUpWhenItsKeyFieldFollowsARefusedValue(t *testing.T) {
	d, body := newDeployment(t), `{"currency":"JPY","Data":{"currency":"JPY","id":"k"}}`
	d.want(version(d, gen.Operation[keyedPayment[string], int]{KeyField: "Data.ID"}), "k", body, "run")
	d.want(version(d, gen.Operation[keyedPayment[euroOnly], int]{KeyField: "Data.ID"}), "k", body, "unavailable")
}
