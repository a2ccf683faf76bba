// Command quickstart is a small order service on SQLite.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/idemgen/idemgen/examples/quickstart/auth"
	"github.com/idemgen/idemgen/examples/quickstart/orders"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

//go:embed sql/schema/0001_orders.sql
var schema string

func main() {
	addr := flag.String("listen", "127.0.0.1:8080", "address to serve on")
	path := flag.String("db", "orders.db", "SQLite file")
	show := flag.Bool("demo", false, "send some requests to a temporary database, and exit")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *show {
		err = demo(ctx, os.Stdout)
	} else {
		err = serve(ctx, *addr, *path, func(url string, _ *sqlitestore.Store) { log.Print("serving on ", url) })
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// serve calls ready once it listens, and runs until ctx is done.
func serve(ctx context.Context, addr, path string, ready func(url string, store *sqlitestore.Store)) error {
	store, err := sqlitestore.Open(path)
	if err != nil {
		return err
	}
	defer store.Close()
	if _, err := store.DB().ExecContext(ctx, schema); err != nil {
		return err
	}

	api, err := orders.NewIdempotentService(&orders.Service{}, store, orders.ServiceScopes{Tenant: auth.TenantID})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	api.RegisterRoutes(mux)
	mux.Handle("GET /orders/requests/{key}", api.CreateStatusHandler())

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: auth.Middleware(mux), ReadTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	ready("http://"+listener.Addr().String(), store)

	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return errors.Join(err, server.Shutdown(grace), api.Shutdown(grace))
}
