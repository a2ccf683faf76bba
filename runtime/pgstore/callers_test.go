package pgstore_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/tracelog"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

type callerKey struct{}

func as(ctx context.Context, caller string) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

func openConfigured(t *testing.T, configure func(*pgxpool.Config)) fixture {
	config := open(t, testserver.Postgres(t)+"&pool_max_conns=3").pool.Config()
	configure(config)
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return fixture{pgstore.New(pool), t, pool}
}

func TestSharedWorkIsTracedUnderNoCaller(t *testing.T) {
	t.Parallel()
	var shared atomic.Int64
	f := openConfigured(t, func(c *pgxpool.Config) {
		log := func(ctx context.Context, _ tracelog.LogLevel, _ string, data map[string]any) {
			line, caller := fmt.Sprint(data["args"]), ctx.Value(callerKey{})
			if caller == nil && strings.Contains(line, "caller-") {
				shared.Add(1)
			} else if caller != nil && strings.Count(line, "caller-") != strings.Count(line, fmt.Sprint(caller)) {
				t.Errorf("the log of %s has %s", caller, line)
			}
		}
		c.ConnConfig.Tracer = &tracelog.TraceLog{Logger: tracelog.LoggerFunc(log), LogLevel: tracelog.LogLevelInfo}
	})
	for kind, m := range map[string]testmethod.Method{"transactional": f.plain(succeed), "leased": f.leased(new(atomic.Int64))} {
		shared.Store(0)
		for range 2 {
			parallel(100, func(n string) {
				key := "caller-" + n + kind
				if _, err := m.Try(as(t.Context(), key), key); err != nil {
					t.Error(err)
				}
			})
		}
		if shared.Load() == 0 {
			t.Errorf("no %s work was shared", kind)
		}
	}
}

func TestEachCallerKeepsTheSettingsOfItsHook(t *testing.T) {
	t.Parallel()
	settings := [][2]string{{"5s", "read committed"}, {"7s", "repeatable read"}, {"9s", "serializable"}}
	f := openConfigured(t, func(c *pgxpool.Config) {
		c.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (ok bool, err error) {
			if own, known := ctx.Value(callerKey{}).(string); known {
				limit, level, _ := strings.Cut(own, " ")
				_, err = conn.Exec(ctx, "SET statement_timeout = '"+limit+"'; SET default_transaction_isolation = '"+level+"'")
			}
			return true, err
		}
	})
	m := testmethod.Transactional(t, f.Store, testmethod.Op{}, func(ctx context.Context, tx pgx.Tx) (got string, err error) {
		err = tx.QueryRow(ctx, "SELECT current_setting('statement_timeout') || ' ' || current_setting('transaction_isolation')").Scan(&got)
		return got, err
	})
	var n atomic.Int64
	parallel(60, func(key string) {
		want := strings.Join(settings[n.Add(1)%3][:], " ")
		if got, err := m.Try(as(t.Context(), want), key); got != want {
			t.Errorf("got %q (%v), want %q", got, err, want)
		}
	})
}

func TestRetryAfterARollbackTakesThreeRoundTrips(t *testing.T) {
	t.Parallel()
	proxy, url := testserver.ProxyURL(t, testserver.Postgres(t))
	f := open(t, url+"&pool_max_conns=1")
	fails, succeeds := f.plain(func(context.Context, pgx.Tx) error { return errors.New("failed") }), f.plain(succeed)
	n := 0
	testserver.Eventually(t, "three round trips", func() bool { // the first rounds prepare
		n++
		fails.Want(fmt.Sprint(n), "internal")
		before := proxy.RoundTrips()
		succeeds.Want(fmt.Sprint(n), "ok")
		return proxy.RoundTrips()-before == 3
	})
}
