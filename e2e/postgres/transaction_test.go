package postgres_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

func raise(state string) string { return "DO $$ BEGIN RAISE SQLSTATE '" + state + "'; END $$" }

// refuseOn makes a final error of the driver's error with the given SQLSTATE.
func refuseOn(state string) idempotent.Option {
	return idempotent.WithErrorMapper(func(err error) *idempotent.Problem {
		var e interface{ SQLState() string }
		if errors.As(err, &e) && e.SQLState() == state {
			return errRefusal
		}
		return nil
	})
}

func TestDeferredFailureIsTheMethodsError(t *testing.T) {
	eachDriver(t, func(t *testing.T, open opener) {
		o := prepare(t, testserver.Postgres(t))
		o.exec(`ALTER TABLE effects ADD UNIQUE (name) DEFERRABLE INITIALLY DEFERRED;
			CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE USING ERRCODE = NEW.name; END $$;
			CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON effects INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.name <> 'row') EXECUTE FUNCTION fail()`)
		s := open(t, o.url)
		for round := range 2 { // an operation's first commit takes another path
			for state, want := range map[string][2]string{
				"23505": {"refused", "refused again"}, "23502": {"refused", "refused again"},
				"P0001": {"refused", "refused again"}, "55P03": {"unavailable", "unavailable"},
			} {
				sql := "INSERT INTO effects VALUES ('" + state + "')"
				if state == "23505" {
					sql = insertRow + ";" + insertRow
				}
				m := s.plain(run(sql), refuseOn(state))
				m.Want(fmt.Sprint(round, state), want[0])
				m.Want(fmt.Sprint(round, state), want[1])
			}
			s.plain(run("SELECT")).Want(fmt.Sprint(round), "ok")
		}
		o.want(0, "effects")
	})
}

func TestMethodsRoleNeedsNoRightOnTheRecords(t *testing.T) {
	eachDriver(t, func(t *testing.T, open opener) {
		o, role := prepare(t, testserver.Postgres(t)), "r"+strings.ToLower(rand.Text())
		o.exec(fmt.Sprintf(`CREATE ROLE %[1]s; CREATE TABLE audit (who text); GRANT INSERT ON effects, audit TO %[1]s;
			CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO audit VALUES (current_user); RETURN NULL; END $$;
			CREATE CONSTRAINT TRIGGER note AFTER INSERT ON effects INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`, role))
		s := open(t, o.url)
		setRole := s.prepare("SET LOCAL ROLE " + role)
		m := s.plain(run(insertRow), setRole)
		m.Want("a", "ok")
		m.Want("b", "ok")
		m.Want("b", "ok again")
		s.leased(func(ctx context.Context) error { return s.txStep(ctx, run(insertRow)) }, setRole).Want("c", "ok")
		o.want(3, "audit WHERE who = '"+role+"'")

		// An operation that was seen to keep its role pays one retry.
		s = open(t, o.url)
		s.plain(run(insertRow)).Want("d", "ok")
		m = s.plain(run(insertRow), setRole)
		m.Want("e", "unavailable")
		m.Want("e", "ok")
		o.want(5, "effects")
	})
}

func TestAnswerAfterAPassingFaultIsNotFinal(t *testing.T) {
	eachDriver(t, func(t *testing.T, open opener) {
		o := prepare(t, testserver.Postgres(t))
		s := open(t, o.url)
		o.exec("SELECT pg_advisory_lock(1)")
		swallow := func(sql string, recovers bool, answer error) testmethod.Method {
			return s.plain(func(_ context.Context, exec func(string) error) error {
				check(t, exec(insertRow+"; SAVEPOINT s"))
				if exec(sql) == nil {
					t.Errorf("%s succeeded", sql)
				}
				if recovers {
					_ = exec("ROLLBACK TO s")
				}
				return answer
			})
		}
		for _, sql := range []string{
			"SET LOCAL lock_timeout = 1; SELECT pg_advisory_xact_lock(1)", "SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(9)",
			"SELECT pg_terminate_backend(pg_backend_pid())", raise("40001"), raise("53100"), raise("58030"),
		} {
			key := rand.Text()
			swallow(sql, false, errRefusal).Want(key, "unavailable")
			swallow(sql, true, errRefusal).Want(key, "unavailable")
			swallow(sql, true, idempotent.KeepWrites(errRefusal)).Want(key, "unavailable")
		}
		o.want(0, "idempotency_records")
		swallow(raise("55P03"), true, nil).Want("recovered", "ok")
		m := swallow(raise("23505"), false, errRefusal)
		m.Want("duplicate", "refused")
		m.Want("duplicate", "refused again")
		o.want(1, "effects")
	})
}

func TestMethodsThatAlsoUseThePoolAllFinish(t *testing.T) {
	eachDriver(t, func(t *testing.T, open opener) {
		o := prepare(t, testserver.Postgres(t))
		s := open(t, o.url)
		s.leased(func(context.Context) error { return nil }).Want("keeps a connection", "ok")
		m := s.method(testmethod.Op{Timeout: 5 * time.Second}, func(ctx context.Context, exec func(string) error) error {
			return errors.Join(exec(insertRow+"; SELECT pg_sleep(0.02)"), s.viaPool(ctx, "SELECT"))
		})
		var wg sync.WaitGroup
		for i := range 32 {
			wg.Go(func() { m.Want(fmt.Sprint(i), "ok") })
		}
		wg.Wait()
		o.want(32, "effects")
	})
}

func TestOverdueTransactionGivesItsConnectionBack(t *testing.T) {
	eachDriver(t, func(t *testing.T, open opener) {
		o := prepare(t, testserver.Postgres(t))
		s := open(t, o.url)
		s.method(testmethod.Op{Timeout: 500 * time.Millisecond}, func(_ context.Context, exec func(string) error) error {
			_ = exec(insertRow)
			testserver.Eventually(t, "the connection to go back", func() bool { return s.inUse() == 0 })
			return errRefusal
		}).Want("k", "internal")
		testserver.Eventually(t, "the retry to run", func() bool {
			got, _ := s.plain(run(insertRow)).Try(t.Context(), "k")
			return got == "ok"
		})
		o.want(1, "effects")
	})
}

func TestUnsentWriteSaysSo(t *testing.T) {
	eachDriver(t, func(t *testing.T, open opener) {
		server := testserver.StartPostgres(t)
		s := open(t, server.Database(t))
		server.Crash()
		if _, _, err := s.store.Swap(t.Context(), idempotent.Write{}); !errors.Is(err, storage.ErrNotSent) {
			t.Fatal(err)
		}
	})
}

func TestRowsLeftOpenAreClosed(t *testing.T) {
	for _, driver := range []string{"pgx", "postgres"} {
		o := prepare(t, testserver.Postgres(t))
		leaveOpen := func(query string) testmethod.Method {
			return testmethod.Transactional(t, pgstore.NewSQL(openDB(t, driver, o.url)), testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) (string, error) {
				_, err := tx.QueryContext(context.WithoutCancel(ctx), query) //nolint:rowserrcheck,sqlclosecheck // the fault
				return "ok", err
			})
		}
		leaveOpen("SELECT 1/(5 - i) FROM generate_series(1, 9) i").Want("k", "internal")
		leaveOpen("INSERT INTO effects SELECT generate_series(1, 10) RETURNING name").Want("k", "ok")
		o.want(10, "effects")
	}
}

func TestPqThroughPgBouncer(t *testing.T) {
	o := prepare(t, testserver.Postgres(t))
	db := openDB(t, "postgres", testserver.PgBouncer(t, o.url))
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	m := testmethod.Transactional(t, pgstore.NewSQL(db), testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) (string, error) {
		_, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES ($1)", "row")
		return "ok", err
	})
	var wg sync.WaitGroup
	for caller := range 16 {
		wg.Go(func() {
			for i := range 20 {
				m.Want(fmt.Sprint(caller, "-", i), "ok")
				m.Want(fmt.Sprint(caller, "-", i), "ok again")
			}
		})
	}
	wg.Wait()
	o.want(320, "effects")
}
