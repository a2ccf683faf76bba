package existing

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/middleware"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func annotated(t *testing.T, pool *pgxpool.Pool, server *Server) (http.Handler, error) {
	api, err := NewIdempotentServer(server, pgstore.New(pool), ServerScopes{Tenant: auth.TenantID})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	api.RegisterRoutes(mux)
	handler := auth.Middleware(mux)

	try.ShutDown(t, api)
	return handler, nil
}

func wrapped(t *testing.T, pool *pgxpool.Pool, server *Server) (http.Handler, error) {
	idem, err := middleware.NewTransactional(pgstore.New(pool), middleware.Config{Scope: auth.TenantID})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /orders", idem.Wrap(http.HandlerFunc(server.CreateOrder)))
	handler := auth.Middleware(mux)

	try.ShutDown(t, idem)
	return handler, nil
}

func TestHandlerCommitsOnce(t *testing.T) {
	for name, protect := range map[string]func(*testing.T, *pgxpool.Pool, *Server) (http.Handler, error){"annotation": annotated, "middleware": wrapped} {
		t.Run(name, func(t *testing.T) {
			db := try.Open(t, try.Orders)
			handler, err := protect(t, db.Pool, &Server{})
			try.Must(t, err)
			c := try.Serve(t, handler)
			const post, order = "POST /orders", `{"amount":5,"note":"x"}`

			c.Want(post, order, "400 key-missing")
			c.As("nobody").Key("a").Want(post, order, "401 scope-missing")
			c.Key("a").Want(post, `{"amount":`, "400 request-invalid")
			c.Key("a").Want(post, order, "201").WantBody(`{"ID":1,"Amount":5}`)
			c.Key("a").Want(post, `{"note":"x", "amount":5}`, "201 again").WantBody(`{"ID":1,"Amount":5}`).WantHeader("Location", "/orders/1")
			c.Key("a").Want(post, `{"amount":6,"note":"x"}`, "422 key-reused")
			c.As("globex").Key("a").Want(post, order, "201").WantBody(`{"ID":2,"Amount":5}`)

			c.Key("b").Want(post, `{"amount":0}`, "400")
			c.Key("b").Want(post, `{"amount":0}`, "400 again").WantBody("the amount must be positive")

			db.Exec("ALTER TABLE orders ADD CONSTRAINT outage CHECK (false) NOT VALID")
			c.Key("c").Want(post, `{"amount":7}`, "500").WantBody("try again")
			db.Exec("ALTER TABLE orders DROP CONSTRAINT outage")
			c.Key("c").Want(post, `{"amount":7}`, "201")

			db.Want("SELECT tenant, amount FROM orders", "(acme,5) (acme,7) (globex,5)")
		})
	}
}

func TestErrorSentAs200IsNotReplayed(t *testing.T) {
	config := middleware.Config{Scope: auth.TenantID, RealStatus: func(_ int, _ http.Header, body []byte) int {
		var envelope struct{ Status int }
		if json.Unmarshal(body, &envelope) != nil {
			return http.StatusInternalServerError
		}
		return envelope.Status
	}}
	db := try.Open(t, try.Orders)
	idem, err := middleware.NewTransactional(pgstore.New(db.Pool), config)
	try.Must(t, err)
	try.ShutDown(t, idem)
	c := try.Serve(t, auth.Middleware(idem.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tx, _ := idempotent.TxFrom[pgx.Tx](r.Context())
		status := http.StatusCreated
		if _, err := tx.Exec(r.Context(), "INSERT INTO orders (tenant, amount) VALUES ('acme', 5)"); err != nil {
			t.Error(err)
		}
		if _, err := db.Pool.Exec(r.Context(), "SELECT FROM prices"); err != nil {
			status = http.StatusInternalServerError
		}
		fmt.Fprintf(w, `{"status":%d}`, status)
	})))).Key("k")

	c.Want("POST /orders", "", "200").WantBody(`{"status":500}`)
	db.Exec("CREATE TABLE prices ()")
	c.Want("POST /orders", "", "200").WantBody(`{"status":201}`)
	c.Want("POST /orders", "", "200 again").WantBody(`{"status":201}`)
	db.Want("SELECT count(*) FROM orders", "(1)")
}
