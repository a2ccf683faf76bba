package postgres_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

const waiting = "pg_stat_activity WHERE wait_event = 'SyncRep'"

func TestCommitIsLeftWaitingForTheStandby(t *testing.T) {
	eachDriver(t, func(t *testing.T, open opener) {
		primary, standby := testserver.StartSyncPostgres(t, "synchronous_commit=local")
		o := prepare(t, primary.Database(t))
		s, brief := open(t, o.url), idempotent.WithStoreTimeout(time.Second)
		standby.Crash()

		var runs atomic.Int64
		m := s.method(testmethod.Op{Timeout: time.Second}, run(insertRow+"; SET LOCAL synchronous_commit = off"), brief)
		m.Want("transactional", "unavailable")
		open(t, o.url).leased(func(context.Context) error { runs.Add(1); return nil }, brief).Want("leased", "unavailable")
		time.Sleep(2 * time.Second) // past the statement timeout, and any cancel request
		if got, _ := m.Try(t.Context(), "transactional"); strings.HasPrefix(got, "ok") || runs.Load() != 0 {
			t.Errorf("the retry got %q, and the leased method ran %d times", got, runs.Load())
		}
		o.want(0, "idempotency_records")

		standby.Start(t)
		testserver.Eventually(t, "the commit to end", func() bool { return o.count("effects") == 1 })
		s.plain(run(insertRow)).Want("transactional", "ok again")
		o.want(1, "effects")
	})
}

func TestInterruptedWaitForTheStandbyIsNotASuccess(t *testing.T) {
	eachDriver(t, func(t *testing.T, open opener) {
		primary, standby := testserver.StartSyncPostgres(t, "client_min_messages=error")
		o := prepare(t, primary.Database(t))
		s := open(t, o.url)
		standby.Crash()
		var runs atomic.Int64
		interrupts := []string{"pg_cancel_backend", "pg_terminate_backend"}
		if strings.HasSuffix(t.Name(), "/pq") || strings.HasSuffix(t.Name(), "/opaque") {
			interrupts = interrupts[1:] // only pgx shows the warning of a cancelled wait
		}
		for _, interrupt := range interrupts {
			for kind, m := range map[string]testmethod.Method{
				"transactional": s.plain(run(insertRow)),
				"leased":        s.leased(func(context.Context) error { runs.Add(1); return nil }),
			} {
				var done atomic.Bool
				go func() {
					defer done.Store(true)
					m.Want(interrupt+kind, "unavailable")
				}()
				testserver.Eventually(t, "an answer", func() bool {
					o.exec("SELECT " + interrupt + "(pid) FROM " + waiting)
					return done.Load()
				})
			}
		}
		if runs.Load() != 0 {
			t.Errorf("%d leased methods started", runs.Load())
		}
		standby.Start(t)
		testserver.Eventually(t, "the commits to end", func() bool { return o.count(waiting) == 0 })
	})
}

func TestStrongerSynchronousCommitIsKept(t *testing.T) {
	primary, _ := testserver.StartSyncPostgres(t, "synchronous_commit=remote_apply")
	o := prepare(t, primary.Database(t))
	o.exec(`CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN INSERT INTO effects VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
		CREATE TRIGGER note AFTER INSERT OR UPDATE ON idempotency_records FOR EACH ROW EXECUTE FUNCTION note()`)
	s := openPgx(t, o.url)
	s.plain(run("SELECT")).Want("a", "ok")
	s.leased(func(context.Context) error { return nil }).Want("b", "ok")
	o.want(3, "effects WHERE name = 'remote_apply'")
}

func TestStandbyIsRefusedBeforeTheMethodRuns(t *testing.T) {
	primary, standby := testserver.StartSyncPostgres(t, "synchronous_commit=remote_apply")
	url := strings.Replace(prepare(t, primary.Database(t)).url, primary.Addr, standby.Addr, 1)
	eachDriver(t, func(t *testing.T, open opener) {
		s := open(t, url)
		ran := func(context.Context) error { t.Error("the method ran"); return errRefusal }
		for _, m := range []testmethod.Method{s.leased(ran), s.plain(func(ctx context.Context, _ func(string) error) error { return ran(ctx) })} {
			if _, err := m.Try(t.Context(), "k"); !errors.Is(err, idempotent.ErrUnavailable) || !strings.Contains(err.Error(), "read-") {
				t.Error(err)
			}
		}
	})
}
