package oapi

import (
	"database/sql"
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/sqlhandle"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	testserver.Main(m)
}

func open(t *testing.T) (try.Database, *sql.DB) {
	database := try.Open(t, try.Orders)
	pool, err := sql.Open("pgx", database.URL)
	try.Must(t, err)
	db := sqlhandle.New(pool)
	t.Cleanup(func() { try.Must(t, db.Close()) })
	return database, db
}

func TestOnlySigningInNeedsNoKey(t *testing.T) {
	database, db := open(t)
	router, idem, err := NewRouter(db, pgstore.NewSQL(db))
	try.Must(t, err)
	try.ShutDown(t, idem)
	caller := try.Serve(t, router)

	caller.As("nobody").Want("POST /sessions", "{}", "204")
	caller.Want("POST /orders", "{}", "400 key-missing")
	caller.Key("k").Want("POST /orders", "{}", "201").WantBody(`{"id":1}`)
	caller.Key("k").Want("POST /orders", "{}", "201 again").WantBody(`{"id":1}`)
	database.Want("SELECT count(*) FROM orders", "(1)")
}

func TestCreateOrderIsSafeToRetry(t *testing.T) {
	_, db := open(t)
	start := func(store idempotent.TxStore[*sql.Tx]) (idemtest.Service, error) {
		router, idem, err := NewRouter(db, store)
		send := idemtest.Post(router, "/orders", "{}", http.Header{"Authorization": {"Bearer acme-token"}})
		return idemtest.Service{Send: send, Shutdown: idem.Shutdown}, err
	}
	idemtest.RunTx(t, pgstore.NewSQL(db), start, func() (idemtest.Effects, error) {
		var orders int
		err := db.QueryRow("SELECT count(*) FROM orders").Scan(&orders)
		return idemtest.Effects{"orders": orders}, err
	})
}
