package unittest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

type fakeProvider struct {
	charges int
	err     error
}

func (p *fakeProvider) Charge(context.Context, string, int64) (string, error) {
	p.charges++
	return fmt.Sprint("receipt-", p.charges), p.err
}

func acme(context.Context) (string, error) { return "acme", nil }

func TestRetryIsReplayedUntilTheKeyExpires(t *testing.T) {
	provider, store := &fakeProvider{}, memstore.New()
	api, err := NewIdempotentBilling(&Billing{provider}, store, BillingScopes{Tenant: acme})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = api.Shutdown(t.Context()) }()

	for _, want := range []string{"receipt-1", "receipt-1", "receipt-2"} {
		if res, err := api.Pay(t.Context(), "key", 500); err != nil || res.Value != want {
			t.Errorf("got %q, %v; want %q", res.Value, err, want)
		}
		store.Advance(40 * time.Minute) // the method has ttl=1h
	}
}

func TestLostAnswerIsNotChargedAgain(t *testing.T) {
	provider := &fakeProvider{err: errors.New("connection reset")}
	api, err := NewIdempotentBilling(&Billing{provider}, memstore.New(), BillingScopes{Tenant: acme})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = api.Shutdown(t.Context()) }()

	for range 2 {
		if _, err := api.Pay(t.Context(), "key", 500); !errors.Is(err, idempotent.ErrOutcomeUnknown) || provider.charges != 1 {
			t.Errorf("got %v after %d charges", err, provider.charges)
		}
	}
}

func TestMethodRunsWithoutAWrapper(t *testing.T) {
	billing := &Billing{&fakeProvider{}}
	if receipt, err := billing.Pay(t.Context(), 500); err != nil || receipt != "receipt-1" {
		t.Errorf("got %q, %v", receipt, err)
	}
}

type fakeOrders struct{ created int64 }

func (o *fakeOrders) Create(context.Context, pgx.Tx, int64) (int64, error) {
	o.created++
	return o.created, nil
}

func TestHandlerOfATransactionalMethod(t *testing.T) {
	api, err := NewIdempotentOrders(&fakeOrders{}, memstore.WithTx[pgx.Tx](nil), OrdersScopes{Tenant: acme})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = api.Shutdown(t.Context()) }()

	for range 2 {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(`{"amount":5}`))
		r.Header.Set("Idempotency-Key", "key")
		if api.CreateHandler().ServeHTTP(w, r); w.Code != http.StatusCreated || w.Body.String() != "1" {
			t.Errorf("got %d %s", w.Code, w.Body)
		}
	}
}
