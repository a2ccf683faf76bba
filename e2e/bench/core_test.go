package bench_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

// noWork is a method that costs nothing, so that only the wrapper is measured.
func noWork(_ context.Context, req shop.CreateOrder) (shop.Order, error) {
	return shop.Order{ID: 1, ProductID: req.ProductID, Amount: req.Amount}, nil
}

func leasedOn(b *testing.B, store idempotent.Store, work shop.Leased) *shop.IdempotentLeased {
	api := must(shop.NewIdempotentLeased(work, store, shop.LeasedScopes{Tenant: shop.Tenant}))
	stopLater(b, api)
	return api
}

func BenchmarkAllocations(b *testing.B) {
	store := memstore.WithTx(0)
	inTx := gen.Transactional(gen.NewWrapper(store), store,
		gen.Operation[shop.CreateOrder, shop.Order]{Scopes: byTenant},
		func(ctx context.Context, _ int, req shop.CreateOrder) (shop.Order, error) { return noWork(ctx, req) })
	leased := leasedOn(b, memstore.New(), noWork).CreateHandler()

	const runs = 20_000
	count := func(h http.Handler, replay bool) float64 {
		n := 0
		return testing.AllocsPerRun(runs, func() {
			n++
			check(b, serve(h, strconv.Itoa(1000+n), orderJSON, replay))
		})
	}
	base := count(shop.Unprotected(noWork), false)
	fmt.Printf("\nAllocations on memstore beyond the unprotected handler's %.0f\n", base)
	fmt.Printf("  transactional %.0f, its replay %.0f\n", count(inTx.Handler(), false)-base, count(inTx.Handler(), true)-base)
	fmt.Printf("  leased %.0f, its replay %.0f\n", count(leased, false)-base, count(leased, true)-base)
}
