package browser

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/middleware"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const order = `{"amount":5}`

var compress = chimiddleware.Compress(gzip.BestSpeed)

// stamp sets a header and a cookie that belong to one request.
func stamp(next http.Handler) http.Handler {
	return chimiddleware.RequestID(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := chimiddleware.GetReqID(r.Context())
		w.Header().Set("X-Request-Id", id)
		http.SetCookie(w, &http.Cookie{Name: "visit", Value: id})
		next.ServeHTTP(w, r)
	}))
}

func plainCreate(w http.ResponseWriter, r *http.Request) {
	tx, _ := idempotent.TxFrom[pgx.Tx](r.Context())
	id, err := new(Service).Create(r.Context(), tx, 5)
	if err != nil {
		panic(err)
	}
	w.Header().Set("Location", fmt.Sprint("/orders/", id))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	fmt.Fprint(w, id)
}

func serve(t *testing.T) (try.Database, try.Caller) {
	db := try.Open(t, try.Orders)
	api, err := NewIdempotentService(&Service{}, pgstore.New(db.Pool), ServiceScopes{Tenant: auth.TenantID})
	try.Must(t, err)
	try.ShutDown(t, api)
	idem, err := middleware.NewTransactional(pgstore.New(db.Pool), middleware.Config{Scope: auth.TenantID})
	try.Must(t, err)
	try.ShutDown(t, idem)
	mux := http.NewServeMux()
	api.RegisterRoutes(mux)
	mux.Handle("POST /plain", idem.Wrap(http.HandlerFunc(plainCreate)))
	mux.Handle("POST /compressed-inside", idem.Wrap(compress(http.HandlerFunc(plainCreate))))
	return db, try.Serve(t, stamp(AllowOrigins(compress(auth.Middleware(mux))))).With("Origin", "https://shop.example")
}

func TestPreflightAllowsTheKey(t *testing.T) {
	_, c := serve(t)
	c.With("Access-Control-Request-Method", "POST").With("Access-Control-Request-Headers", "authorization,content-type,idempotency-key").
		Want("OPTIONS /orders", "", "204").
		WantHeader("Access-Control-Allow-Origin", "https://shop.example").
		WantHeader("Access-Control-Allow-Headers", "authorization,content-type,idempotency-key")
}

func TestPageCanReadARefusal(t *testing.T) {
	_, c := serve(t)
	c.Want("POST /orders", order, "400 key-missing").
		WantHeader("Access-Control-Allow-Origin", "https://shop.example").
		WantHeader("Access-Control-Expose-Headers", "Idempotent-Replayed, Location, Retry-After")
}

func TestReplayKeepsLocationAndGetsTheRestFresh(t *testing.T) {
	for _, path := range []string{"orders", "plain", "compressed-inside"} {
		t.Run(path, func(t *testing.T) {
			db, c := serve(t)
			first := c.Key("k").With("X-Request-Id", "one").With("Accept-Encoding", "gzip").Want("POST /"+path, order, "201").
				WantHeader("Location", "/orders/1").WantHeader("Set-Cookie", "visit=one")
			unzipped, err := gzip.NewReader(strings.NewReader(first.Body))
			try.Must(t, err)
			if body, err := io.ReadAll(unzipped); err != nil || string(body) != "1" {
				t.Errorf("the first body is %q, %v", body, err)
			}

			c.Key("k").With("X-Request-Id", "two").With("Origin", "https://admin.example").Want("POST /"+path, order, "201 again").
				WantBody("1").
				WantHeader("Location", "/orders/1").
				WantHeader("Content-Type", "application/json").
				WantHeader("Content-Encoding", "").
				WantHeader("X-Request-Id", "two").
				WantHeader("Set-Cookie", "visit=two").
				WantHeader("Access-Control-Allow-Origin", "https://admin.example")
			db.Want("SELECT count(*) FROM orders", "(1)")
		})
	}
}
