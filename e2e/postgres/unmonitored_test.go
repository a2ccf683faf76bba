package postgres_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/idemgen/idemgen/internal/testserver"
)

// An opaque driver wraps pgx's, and does not show what is inside.
type opaque struct{}

type opaqueConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
}

func (opaque) Open(url string) (driver.Conn, error) {
	opened, err := stdlib.GetDefaultDriver().Open(url)
	conn, _ := opened.(opaqueConn)
	return struct{ opaqueConn }{conn}, err
}

func init() { sql.Register("opaque", opaque{}) }

func TestUnmonitoredDriverDistrustsAnErrorInASlowAbortedTransaction(t *testing.T) {
	t.Parallel()
	o := prepare(t, testserver.Postgres(t))
	s := openSQL("opaque")(t, o.url)
	swallow := func(sql string, answer error) body {
		return func(_ context.Context, exec func(string) error) error {
			_ = exec(insertRow + "; SELECT pg_sleep(1.1); " + sql)
			return answer
		}
	}
	s.plain(swallow(raise("55P03"), errRefusal)).Want("k", "unavailable")
	s.plain(swallow(raise("55P03"), nil)).Want("k", "unavailable")
	o.want(0, "idempotency_records")
	m := s.plain(swallow("SELECT", errRefusal))
	m.Want("k", "refused")
	m.Want("k", "refused again")
	o.want(0, "effects")
}

func TestUnmonitoredDriverTrustsASlowCommitWithoutAStandby(t *testing.T) {
	t.Parallel()
	o := prepare(t, testserver.Postgres(t))
	o.exec(`CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(1.1); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER nap AFTER INSERT ON idempotency_records INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION nap()`)
	openSQL("opaque")(t, o.url).leased(func(context.Context) error { return nil }).Want("k", "ok")
}

func TestUnmonitoredDriverDistrustsASlowCommitWithAStandby(t *testing.T) {
	t.Parallel()
	primary, standby := testserver.StartSyncPostgres(t)
	o := prepare(t, primary.Database(t))
	s := openSQL("opaque")(t, o.url)
	standby.Crash()
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		s.leased(func(context.Context) error { t.Error("the method ran"); return nil }).Want("k", "unavailable")
	}()
	testserver.Eventually(t, "an answer", func() bool {
		o.exec("SELECT pg_cancel_backend(pid) FROM " + waiting + " AND query_start < now() - interval '1.1 seconds'")
		return done.Load()
	})
	standby.Start(t)
	testserver.Eventually(t, "the commits to end", func() bool { return o.count(waiting) == 0 })
}
