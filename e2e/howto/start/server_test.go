package start

import (
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/pgxhandle"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestCreateOrderIsSafeToRetry(t *testing.T) {
	ctx, url := t.Context(), try.Open(t, try.Orders).URL
	db, err := pgxhandle.Open(ctx, url) // was pgxpool.New
	try.Must(t, err)
	t.Cleanup(db.Pool().Close)
	try.Must(t, db.Store().Migrate(ctx))

	start := func(store idempotent.TxStore[pgx.Tx]) (idemtest.Service, error) {
		handler, api, err := (&Server{db}).Routes(store)
		send := idemtest.Post(handler, "/orders", `{"amount":5}`, http.Header{"Authorization": {"Bearer acme-token"}})
		return idemtest.Service{Send: send, Shutdown: api.Shutdown}, err
	}
	idemtest.RunTx(t, db.Store(), start, func() (idemtest.Effects, error) {
		var orders int
		err := db.QueryRow(ctx, "SELECT count(*) FROM orders").Scan(&orders)
		return idemtest.Effects{"orders": orders}, err
	})
}
