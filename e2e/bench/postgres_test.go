package bench_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

// postgres is the rivals on one pool.
type postgres struct {
	pool                                         *pgxpool.Pool
	store                                        *pgstore.Store
	unprotected, baseline, transactional, leased http.Handler
}

func stopLater(b *testing.B, api interface{ Shutdown(context.Context) error }) {
	b.Cleanup(func() { check(b, api.Shutdown(context.Background())) })
}

func openPostgres(b *testing.B, url string) postgres {
	pool := must(pgxpool.New(b.Context(), url+"&pool_max_conns=16"))
	b.Cleanup(pool.Close)
	store := pgstore.New(pool)
	check(b, store.Migrate(b.Context()))
	must(pool.Exec(b.Context(), shop.PostgresSchema+";"+shop.BaselineSchema))

	work := shop.InTransaction(pool)
	transactional := must(shop.NewIdempotentPgx(shop.Pgx{}, store, shop.PgxScopes{Tenant: shop.Tenant}))
	leased := must(shop.NewIdempotentLeased(work, store, shop.LeasedScopes{Tenant: shop.Tenant}))
	stopLater(b, transactional)
	stopLater(b, leased)
	return postgres{pool, store, shop.Unprotected(work), shop.ThreeCommits(pool, work), transactional.CreateHandler(), leased.CreateHandler()}
}

func BenchmarkPostgres(b *testing.B) {
	p := openPostgres(b, testserver.StartPostgres(b).Database(b))
	for _, callers := range []int{1, 16} {
		compare(b, "pgx, first requests", callers,
			first("unprotected", p.unprotected), first("transactional", p.transactional),
			first("leased", p.leased), first("three commits", p.baseline))
		compare(b, "pgx, replays", callers,
			replays(b, "three commits", p.baseline), replays(b, "transactional", p.transactional), replays(b, "leased", p.leased))
	}
}
