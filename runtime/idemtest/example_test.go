package idemtest_test

import (
	"context"
	"net/http"
	"sync"
	"testing"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/middleware"
)

// A fakeProvider charges once for each key.
type fakeProvider struct{ charges sync.Map }

func (p *fakeProvider) charge(_ context.Context, key string) { p.charges.Store(key, true) }

func (p *fakeProvider) effects() (idemtest.Effects, error) {
	effects := idemtest.Effects{}
	for range p.charges.Range {
		effects["charges"]++
	}
	return effects, nil
}

func ExampleRun() {
	var t *testing.T // that of your test

	provider := new(fakeProvider)
	pay := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		provider.charge(r.Context(), idempotent.DownstreamKey(r.Context(), "charge"))
		w.WriteHeader(http.StatusCreated)
	})
	idemtest.Run(t, memstore.New(), func(store idempotent.Store) (idemtest.Service, error) {
		idem, err := middleware.New(store, middleware.Config{Global: true, Rerun: true})
		if err != nil {
			return idemtest.Service{}, err
		}
		return idemtest.Service{Send: idemtest.Post(idem.Wrap(pay), "/payments", `{"amount":500}`, nil), Shutdown: idem.Shutdown}, nil
	}, provider.effects)
}
