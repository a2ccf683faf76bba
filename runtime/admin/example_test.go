package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

type payment struct{ Tenant, Invoice string }

// storeWithALostPayment does what generated code would, for a method that fails half-way.
func storeWithALostPayment(ctx context.Context) *memstore.Store {
	store := memstore.New()
	w := gen.NewWrapper(store, idempotent.WithLogger(slog.New(slog.DiscardHandler)))
	op := gen.Operation[payment, string]{Name: "billing.pay", Label: "Invoice", Scopes: []gen.Scope{{Name: "tenant", Field: "Tenant"}}}
	pay := gen.Leased(w, op, func(context.Context, payment) (string, error) { return "", errors.New("the line went dead") })
	_, _ = pay.Call(ctx, "pay-1", payment{"acme", "INV-7"})
	return store
}

func ExampleList() {
	ctx := context.Background()
	store := storeWithALostPayment(ctx)

	unknown := admin.Filter{States: []idempotent.State{idempotent.StateUnknown}, Operation: "billing.pay"}
	for entry, err := range admin.List(ctx, store, unknown) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(entry.Scope, entry.Label, entry.State)
	}
	// Output: acme INV-7 unknown
}
