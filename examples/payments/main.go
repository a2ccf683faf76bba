// Command payments is a payment service on PostgreSQL, at DATABASE_URL. It
// prints its URL once it listens, and serves its metrics at /metrics.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/examples/payments/billing"
	"github.com/idemgen/idemgen/examples/payments/provider"
	"github.com/idemgen/idemgen/examples/quickstart/auth"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/otelidem"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

//go:embed sql/schema/0001_payments.sql
var schema string

var (
	addr        = flag.String("listen", "127.0.0.1:8080", "address to serve on")
	providerURL = flag.String("provider", "http://127.0.0.1:8081", "URL of the payment provider")
	lease       = flag.Duration("lease", 15*time.Second, "how long a crash takes to show")
	maxResumes  = flag.Int("max-resumes", 25, "attempts in the background, before a payment is held")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer pool.Close()
	store := pgstore.New(pool)
	if _, err := pool.Exec(ctx, schema); err != nil {
		return err
	}
	if err := store.Migrate(ctx); err != nil {
		return err
	}
	return serveFrom(ctx, store)
}

func serveFrom(ctx context.Context, store *pgstore.Store) error {
	metrics, err := exportMetrics()
	if err != nil {
		return err
	}
	observer, err := otelidem.NewObserver()
	if err != nil {
		return err
	}
	stopGauges, err := otelidem.WatchStore(store)
	if err != nil {
		return err
	}
	svc := &billing.Service{Provider: provider.Client{URL: *providerURL}}
	api, err := billing.NewIdempotentService(svc, store, billing.ServiceScopes{Tenant: auth.TenantID},
		idempotent.WithObserver(observer), idempotent.WithLease(*lease),
		idempotent.WithResumeContext(asTenant), idempotent.WithMaxResumes(*maxResumes))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	api.RegisterRoutes(mux)
	mux.Handle("GET /payments/requests/{key}", api.PayStatusHandler())
	mux.Handle("GET /metrics", metrics) // in production, on a port that clients cannot reach
	return errors.Join(serve(ctx, auth.Middleware(mux), api), stopGauges())
}

// asTenant does for a resumed payment what auth.Middleware does for a request.
func asTenant(ctx context.Context, a idempotent.Access) (context.Context, error) {
	return auth.WithTenant(ctx, a.Scopes[0]), nil
}

func serve(ctx context.Context, h http.Handler, api *billing.IdempotentService) error {
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	server := &http.Server{Handler: h, ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return errors.Join(err, server.Shutdown(grace), api.Shutdown(grace))
}
