package bench_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/middleware"
	"github.com/idemgen/idemgen/runtime/otelidem"
)

type orderOp = gen.Operation[shop.CreateOrder, shop.Order]

var byTenant = []gen.Scope{{Name: "tenant", Value: shop.Tenant}}

// direct calls m with new keys, and accepts the error want.
func direct(name string, m *gen.Method[shop.CreateOrder, shop.Order], want error) rival {
	return rival{name, func() error {
		if _, err := m.Call(signedIn, rand.Text(), shop.CreateOrder{ProductID: "book", Amount: 1999}); !errors.Is(err, want) {
			return errors.Join(fmt.Errorf("%s got the wrong answer", name), err)
		}
		return nil
	}}
}

// BenchmarkPaths puts each feature beside the plain generated handler.
func BenchmarkPaths(b *testing.B) {
	p := openPostgres(b, testserver.StartPostgres(b).Database(b))
	inTx := func(op orderOp, service shop.Pgx, opts ...idempotent.Option) *gen.Method[shop.CreateOrder, shop.Order] {
		op.Scopes = byTenant
		return gen.Transactional(gen.NewWrapper(p.store, opts...), p.store, op, service.Create)
	}
	declined := &idempotent.Problem{Status: http.StatusPaymentRequired}
	secret := []byte(strings.Repeat("s", 32))
	sealed := inTx(orderOp{}, shop.Pgx{}, idempotent.WithSealing(secret), idempotent.WithHashSecret(secret)).Handler()
	rebuilt := inTx(orderOp{Rebuild: gen.RebuildFrom("ID", func(ctx context.Context, id int64) (o shop.Order, err error) {
		err = p.pool.QueryRow(ctx, "SELECT * FROM orders WHERE id = $1", id).Scan(&o.ID, &o.ProductID, &o.Amount)
		return o, err
	})}, shop.Pgx{}).Handler()
	mw := must(middleware.NewTransactional(p.store, middleware.Config{Scope: shop.Tenant}))
	stopLater(b, mw)
	plain := mw.Wrap(shop.Unprotected(func(ctx context.Context, req shop.CreateOrder) (shop.Order, error) {
		tx, _ := idempotent.TxFrom[pgx.Tx](ctx)
		return shop.Pgx{}.Create(ctx, tx, req)
	}))
	steps := leasedOn(b, p.store, func(ctx context.Context, req shop.CreateOrder) (shop.Order, error) {
		if _, err := idempotent.Step(ctx, "charge", func(context.Context) (int, error) { return 1, nil }); err != nil {
			return shop.Order{}, err
		}
		return idempotent.TxStep(ctx, "record", func(ctx context.Context, tx pgx.Tx) (shop.Order, error) { return shop.Pgx{}.Create(ctx, tx, req) })
	}).CreateHandler()

	compare(b, "pgx, first requests by path", 16,
		first("generated handler", p.transactional), direct("direct call", inTx(orderOp{}, shop.Pgx{}), nil), first("middleware", plain),
		first("sealing and a hash secret", sealed), first("metrics", inTx(orderOp{}, shop.Pgx{}, metrics(b)).Handler()), first("rebuild=", rebuilt),
		direct("final error", inTx(orderOp{}, shop.Pgx{Hook: func(context.Context) error { return declined }}), declined),
		first("leased, two steps", steps), withDuplicate(inTx(orderOp{Wait: time.Minute}, shop.Pgx{})))
	compare(b, "pgx, replays by path", 16,
		replays(b, "generated handler", p.transactional), replays(b, "middleware", plain), replays(b, "sealing and a hash secret", sealed), replays(b, "rebuild=", rebuilt))
}

// withDuplicate sends each request twice at once.
func withDuplicate(m *gen.Method[shop.CreateOrder, shop.Order]) rival {
	return rival{"wait=, with a duplicate", func() error {
		key, errs := rand.Text(), make(chan error, 2)
		for range 2 {
			go func() {
				_, err := m.Call(signedIn, key, shop.CreateOrder{})
				errs <- err
			}()
		}
		return errors.Join(<-errs, <-errs)
	}}
}

func BenchmarkHTTP(b *testing.B) {
	p := openPostgres(b, testserver.StartPostgres(b).Database(b))
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	defer client.CloseIdleConnections()
	var mu sync.Mutex
	latencies := map[string][]time.Duration{}
	over := func(name string, h http.Handler) rival {
		server := httptest.NewServer(shop.SignIn(h))
		b.Cleanup(server.Close)
		return rival{name, func() error {
			r := must(http.NewRequest(http.MethodPost, server.URL, strings.NewReader(orderJSON)))
			r.Header = http.Header{"X-Tenant": {"acme"}, "Idempotency-Key": {rand.Text()}}
			start := time.Now()
			res, err := client.Do(r)
			if err != nil {
				return err
			}
			defer res.Body.Close()
			if _, err = io.Copy(io.Discard, res.Body); res.StatusCode != http.StatusCreated {
				return errors.New(res.Status)
			}
			mu.Lock()
			defer mu.Unlock()
			latencies[name] = append(latencies[name], time.Since(start))
			return err
		}}
	}
	rivals := []rival{over("unprotected", p.unprotected), over("transactional", p.transactional), over("three commits", p.baseline)}
	for _, callers := range crowds {
		clear(latencies)
		compare(b, "pgx, over loopback HTTP", callers, rivals...)
		for _, r := range rivals {
			l := slices.Sorted(slices.Values(latencies[r.name]))
			fmt.Printf("  %-14s p50 %v, p99 %v\n", r.name, l[len(l)/2].Round(10*time.Microsecond), l[len(l)*99/100].Round(10*time.Microsecond))
		}
	}
}

// A cart is a request, and a result, of nested slices and maps.
type cart struct{ Lines []line }

type line struct {
	SKU     string
	Amounts []int64
	Options map[string]string
}

func cartJSON(size int) string {
	var c cart
	for i := range size / 100 {
		c.Lines = append(c.Lines, line{rand.Text()[:12], []int64{int64(1e5 + i), 1999, 5}, map[string]string{"colour": rand.Text()[:9], "size": "medium"}})
	}
	return string(must(json.Marshal(c)))
}

func BenchmarkBodies(b *testing.B) {
	p := openPostgres(b, testserver.StartPostgres(b).Database(b))
	work := func(ctx context.Context, tx pgx.Tx, c cart) (cart, error) {
		_, err := shop.Pgx{}.Create(ctx, tx, shop.CreateOrder{})
		return c, err
	}
	echo := func(inTx func(context.Context, func(pgx.Tx) error) error) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var c cart
			err := json.NewDecoder(r.Body).Decode(&c)
			if err == nil {
				err = inTx(r.Context(), func(tx pgx.Tx) (err error) { c, err = work(r.Context(), tx, c); return err })
			}
			if err != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
			_ = json.NewEncoder(w).Encode(c)
		})
	}
	unprotected := echo(func(ctx context.Context, fn func(pgx.Tx) error) error { return pgx.BeginFunc(ctx, p.pool, fn) })
	typed := gen.Transactional(gen.NewWrapper(p.store), p.store, gen.Operation[cart, cart]{Scopes: byTenant}, work).Handler()
	mw := must(middleware.NewTransactional(p.store, middleware.Config{Scope: shop.Tenant}))
	stopLater(b, mw)
	plain := mw.Wrap(echo(func(ctx context.Context, fn func(pgx.Tx) error) error {
		tx, _ := idempotent.TxFrom[pgx.Tx](ctx)
		return fn(tx)
	}))
	for _, size := range []int{100, 10_000, 1_000_000} {
		body, key := cartJSON(size), rand.Text()
		check(b, serve(typed, key, body, false))
		fresh := func(name string, h http.Handler) rival {
			return rival{name, func() error { return serve(h, rand.Text(), body, false) }}
		}
		compare(b, fmt.Sprintf("pgx, %d bytes each way", len(body)), 2, fresh("unprotected", unprotected), fresh("transactional", typed), fresh("middleware", plain),
			rival{"replay", func() error { return serve(typed, key, body, true) }})
	}
}

// metrics records through the OpenTelemetry SDK.
func metrics(b *testing.B) idempotent.Option {
	provider := metric.NewMeterProvider(metric.WithReader(metric.NewManualReader()))
	b.Cleanup(func() { check(b, provider.Shutdown(context.Background())) })
	return idempotent.WithObserver(must(otelidem.NewObserver(otelidem.WithMeterProvider(provider))))
}
