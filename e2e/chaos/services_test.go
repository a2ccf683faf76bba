//go:build unix

package chaos

import (
	"context"
	"database/sql"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// A borrower takes a connection from the store's pool.
type borrower func(context.Context) (giveBack func(), err error)

var (
	quiet   = idempotent.WithLogger(slog.New(slog.DiscardHandler))
	options = []idempotent.Option{
		idempotent.WithLease(Lease),
		idempotent.WithStoreTimeout(storeTimeout),
		idempotent.WithSweepInterval(BriefRetention / 2),
		idempotent.WithResumeContext(func(ctx context.Context, a idempotent.Access) (context.Context, error) {
			return shop.WithTenant(ctx, a.Scopes[0]), nil
		}),
		quiet,
	}
)

// serveServices adds every route of the role that the store can serve.
func serveServices(mux *http.ServeMux, r role, store idempotent.Store, borrow borrower) {
	mux.HandleFunc("GET /hog", borrow.hog)
	service := Leased{Provider: r.Provider}
	switch store.(type) {
	case idempotent.TxStore[pgx.Tx]:
		service.Book = BookPgx
	case idempotent.TxStore[*sql.Tx]:
		service.Book = BookSQL
	}
	switch {
	case r.Steady:
		serveSteady(mux, r, store, Steady{Provider: r.Provider, Book: service.Book, Use: borrow.use, Work: new(atomic.Int64)})
	case r.Background:
		serveBackground(mux, r, store, Background{service})
	case r.Version == olderService:
		serveOlder(mux, store, service)
	case r.Version == newerService:
		serveNewer(mux, r, store, service)
	default:
		serveRetried(mux, store, service)
		serveBatches(mux, store)
	}
}

// serveRetried adds the routes that depend on their clients' retries.
func serveRetried(mux *http.ServeMux, store idempotent.Store, service Leased) {
	switch store := store.(type) {
	case idempotent.TxStore[pgx.Tx]:
		must(NewIdempotentPgx(Pgx{}, store, PgxScopes{Tenant: shop.Tenant}, options...)).RegisterRoutes(mux)
	case idempotent.TxStore[*sql.Tx]:
		api := must(NewIdempotentSQL(SQL{}, store, SQLScopes{Tenant: shop.Tenant}, options...))
		mux.Handle("POST /pay", api.PayHandler())
		mux.Handle("POST /strict", api.StrictHandler())
		mux.Handle("POST /pay-brief", api.BriefHandler())
	}
	must(NewIdempotentLeased(service, store, LeasedScopes{Tenant: shop.Tenant}, options...)).RegisterRoutes(mux)
}

// serveBackground also serves each route's status, to GET.
func serveBackground(mux *http.ServeMux, r role, store idempotent.Store, service Background) {
	options := options
	if r.Flaw == noWorkers {
		options = append(options, idempotent.WithWorkers(0))
	}
	switch store := store.(type) {
	case idempotent.TxStore[pgx.Tx]:
		api := must(NewIdempotentBackgroundPgx(BackgroundPgx{}, store, BackgroundPgxScopes{Tenant: shop.Tenant}, options...))
		api.RegisterRoutes(mux)
		mux.Handle("GET /async-pay", api.PayStatusHandler())
	case idempotent.TxStore[*sql.Tx]:
		api := must(NewIdempotentBackgroundSQL(BackgroundSQL{}, store, BackgroundSQLScopes{Tenant: shop.Tenant}, options...))
		mux.Handle("POST /async-pay", api.PayHandler())
		mux.Handle("GET /async-pay", api.PayStatusHandler())
	}
	api := must(NewIdempotentBackground(service, store, BackgroundScopes{Tenant: shop.Tenant}, options...))
	api.RegisterRoutes(mux)
	mux.Handle("GET /resume", api.ResumeStatusHandler())
	mux.Handle("GET /async", api.AsyncStatusHandler())
	mux.Handle("GET /async-hold", api.HoldStatusHandler())
}

// serveSteady also adds /work, which sets how long a method takes to ?for=.
func serveSteady(mux *http.ServeMux, r role, store idempotent.Store, service Steady) {
	service.Work.Store(int64(r.Work))
	mux.HandleFunc("GET /work", func(_ http.ResponseWriter, r *http.Request) {
		service.Work.Store(int64(must(time.ParseDuration(r.FormValue("for")))))
	})
	var shutdowns []func(context.Context) error
	switch store := store.(type) {
	case idempotent.TxStore[pgx.Tx]:
		api := must(NewIdempotentSteadyPgx(SteadyPgx{service}, store, SteadyPgxScopes{Tenant: shop.Tenant}, quiet))
		api.RegisterRoutes(mux)
		shutdowns = append(shutdowns, api.Shutdown)
	case idempotent.TxStore[*sql.Tx]:
		api := must(NewIdempotentSteadySQL(SteadySQL{service}, store, SteadySQLScopes{Tenant: shop.Tenant}, quiet))
		mux.Handle("POST /transfer", api.TransferHandler())
		shutdowns = append(shutdowns, api.Shutdown)
	}
	api := must(NewIdempotentSteady(service, store, SteadyScopes{Tenant: shop.Tenant}, quiet))
	api.RegisterRoutes(mux)
	exitOnSIGTERM(append(shutdowns, api.Shutdown))
}

// exitOnSIGTERM gives the wrappers a minute. Nothing else delays the exit, so
// whatever they have not stored by then is lost.
func exitOnSIGTERM(shutdowns []func(context.Context) error) {
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	go func() {
		<-term
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		var all sync.WaitGroup
		for _, shutdown := range shutdowns {
			all.Go(func() {
				if err := shutdown(ctx); err != nil {
					log.Fatal(err)
				}
			})
		}
		all.Wait()
		cancel()
		os.Exit(0)
	}()
}

func (borrow borrower) use(ctx context.Context, span time.Duration) error {
	giveBack, err := borrow(ctx)
	if err == nil {
		time.Sleep(span)
		giveBack()
	}
	return err
}

// hog takes every connection, and keeps them for ?for=.
func (borrow borrower) hog(_ http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), must(time.ParseDuration(r.FormValue("for"))))
	defer cancel()
	for range poolSize {
		go func() {
			if giveBack, err := borrow(ctx); err == nil {
				<-ctx.Done()
				giveBack()
			}
		}()
	}
	<-ctx.Done()
}
