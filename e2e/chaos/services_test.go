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
		quiet,
	}
)

// serveServices adds every route of the role that the store can serve.
func serveServices(mux *http.ServeMux, r role, store idempotent.Store, borrow borrower) {
	if r.Steady {
		serveSteady(mux, r, store, borrow)
		return
	}
	service := Leased{Provider: r.Provider}
	switch store := store.(type) {
	case idempotent.TxStore[pgx.Tx]:
		service.Book = BookPgx
		must(NewIdempotentPgx(Pgx{}, store, PgxScopes{Tenant: shop.Tenant}, options...)).RegisterRoutes(mux)
	case idempotent.TxStore[*sql.Tx]:
		service.Book = BookSQL
		api := must(NewIdempotentSQL(SQL{}, store, SQLScopes{Tenant: shop.Tenant}, options...))
		mux.Handle("POST /pay", api.PayHandler())
		mux.Handle("POST /strict", api.StrictHandler())
		mux.Handle("POST /pay-brief", api.BriefHandler())
	}
	must(NewIdempotentLeased(service, store, LeasedScopes{Tenant: shop.Tenant}, options...)).RegisterRoutes(mux)
	mux.HandleFunc("GET /hog", borrow.hog)
}

// serveSteady also adds /work, which sets how long a method takes to ?for=.
func serveSteady(mux *http.ServeMux, r role, store idempotent.Store, borrow borrower) {
	service := Steady{Provider: r.Provider, Use: borrow.use, Work: new(atomic.Int64)}
	service.Work.Store(int64(r.Work))
	mux.HandleFunc("GET /work", func(_ http.ResponseWriter, r *http.Request) {
		service.Work.Store(int64(must(time.ParseDuration(r.FormValue("for")))))
	})
	var shutdowns []func(context.Context) error
	switch store := store.(type) {
	case idempotent.TxStore[pgx.Tx]:
		service.Book = BookPgx
		api := must(NewIdempotentSteadyPgx(SteadyPgx{service}, store, SteadyPgxScopes{Tenant: shop.Tenant}, quiet))
		api.RegisterRoutes(mux)
		shutdowns = append(shutdowns, api.Shutdown)
	case idempotent.TxStore[*sql.Tx]:
		service.Book = BookSQL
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
