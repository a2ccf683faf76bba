package batch_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/batch"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/pgxhandle"
)

func TestMain(m *testing.M) { testserver.Main(m) }

type event struct {
	ID, Tenant, SQL string
	Note            string `json:"-"`
}

// events takes IDs, each perhaps followed by a space and a statement to run.
func events(lines ...string) (all []event) {
	for _, line := range lines {
		id, text, _ := strings.Cut(line, " ")
		all = append(all, event{ID: id, Tenant: "acme", SQL: text})
	}
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type database struct {
	t    *testing.T
	url  string
	pool *pgxpool.Pool
}

func connect(t *testing.T, url string) *pgxpool.Pool {
	pool, err := pgxpool.New(context.Background(), url)
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func open(t *testing.T) database {
	url := testserver.Postgres(t)
	db := database{t, url, connect(t, url)}
	must(t, pgstore.New(db.pool).Migrate(t.Context()))
	_, err := db.pool.Exec(t.Context(), `CREATE TABLE effects (id text, tenant text DEFAULT current_setting('app.tenant', true));
		CREATE TABLE nodes (id int PRIMARY KEY, parent int REFERENCES nodes DEFERRABLE INITIALLY DEFERRED)`)
	must(t, err)
	return db
}

func (db database) wantEffects(want string) {
	db.t.Helper()
	var got string
	must(db.t, db.pool.QueryRow(context.Background(), "SELECT coalesce(string_agg(concat(tenant, id), ' ' ORDER BY id), '') FROM effects").Scan(&got))
	if got != want {
		db.t.Errorf("the effects are %q, want %q", got, want)
	}
}

var errRefused = &idempotent.Problem{Status: 409, Code: "refused"}

type method struct {
	*gen.Method[event, string]
	*gen.Wrapper
}

func (m method) CallAll(ctx context.Context, events []event) []idempotent.BatchResult[string] {
	return batch.Call(ctx, m.Method, events)
}

func wrap[TX any](t *testing.T, store idempotent.TxStore[TX], fn func(context.Context, TX, event) error, opts ...idempotent.Option) method {
	w := gen.NewWrapper(store, append(opts, idempotent.WithLogger(slog.New(slog.DiscardHandler)), idempotent.WithErrorMapper(func(err error) *idempotent.Problem {
		if e, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(e.Code, "23") {
			return errRefused
		}
		return nil
	}))...)
	op := gen.Operation[event, string]{Name: "apply", KeyField: "ID", Isolation: sql.LevelReadCommitted, Scopes: []gen.Scope{{Name: "tenant", Field: "Tenant"}}}
	m := gen.Transactional(w, store, op, func(ctx context.Context, tx TX, e event) (string, error) { return e.ID + e.Note, fn(ctx, tx, e) })
	must(t, w.Start())
	t.Cleanup(func() { must(t, w.Shutdown(context.Background())) })
	return method{m, w}
}

func apply(ctx context.Context, tx pgx.Tx, e event) error {
	_, err := tx.Exec(ctx, fmt.Sprintf("INSERT INTO effects VALUES ('%s'); %s", e.ID, e.SQL))
	return err
}

func applySQL(ctx context.Context, tx *sql.Tx, e event) error {
	if _, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES ($1)", e.ID); err != nil {
		return err
	}
	return runSQL(ctx, tx, e.SQL)
}

func runSQL(ctx context.Context, tx *sql.Tx, text string) error {
	switch text {
	case "":
		return nil
	case "Commit()":
		return tx.Commit()
	case "Rollback()":
		return tx.Rollback()
	}
	_, err := tx.ExecContext(ctx, text)
	return err
}

// summary has each value or error code, with a + for a replay.
func summary(results []idempotent.BatchResult[string]) string {
	var words []string
	for _, r := range results {
		if p, ok := errors.AsType[*idempotent.Problem](r.Err); ok {
			r.Value = p.Code
		}
		if r.Replayed {
			r.Value += "+"
		}
		words = append(words, r.Value)
	}
	return strings.Join(words, " ")
}

func want(t *testing.T, results []idempotent.BatchResult[string], want string) {
	t.Helper()
	if got := summary(results); got != want {
		t.Errorf("got %q, want %q: %+v", got, want, results)
	}
}

var drivers = map[string]func(*testing.T, string) method{
	"pgx":     func(t *testing.T, url string) method { return wrap(t, pgstore.New(connect(t, url)), apply) },
	"OpenSQL": func(t *testing.T, url string) method { return wrap(t, pgstore.OpenSQL(connect(t, url)), applySQL) },
	"NewSQL": func(t *testing.T, url string) method {
		db, err := sql.Open("pgx", url)
		must(t, err)
		t.Cleanup(func() { _ = db.Close() })
		return wrap(t, pgstore.NewSQL(db), applySQL)
	},
}

func onEachDriver(t *testing.T, test func(*testing.T, database, func(url string) method)) {
	t.Parallel()
	for name, driver := range drivers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t), func(url string) method { return driver(t, url) })
		})
	}
}

func TestDeferredConstraintFailsOnlyItsOwnItem(t *testing.T) {
	onEachDriver(t, func(t *testing.T, db database, on func(string) method) {
		m, requests := on(db.url), events("a", "b INSERT INTO nodes VALUES (1, 2)", "c")
		want(t, m.CallAll(t.Context(), requests), "a refused c")
		want(t, m.CallAll(t.Context(), requests), "a+ refused+ c+")
		db.wantEffects("a c")
	})
}

func TestSlowMethodsCommitInSeveralTransactions(t *testing.T) {
	onEachDriver(t, func(t *testing.T, db database, on func(string) method) {
		want(t, on(db.url).CallAll(t.Context(), events("a", "b SELECT pg_sleep(0.3)", "c", "d")), "a b c d")
		db.wantEffects("a b c d")
		var commits int
		if must(t, db.pool.QueryRow(t.Context(), "SELECT count(DISTINCT xmin::text) FROM effects").Scan(&commits)); commits < 2 {
			t.Error("one transaction kept every lock")
		}
	})
}

func TestLostCommitReplyRepeatsNothing(t *testing.T) {
	onEachDriver(t, func(t *testing.T, db database, on func(string) method) {
		proxy, url := testserver.ProxyURL(t, db.url)
		var ran, cut atomic.Bool
		commit := "completed" // pgx sends the records with the commit
		if strings.HasSuffix(t.Name(), "NewSQL") {
			commit = "commit\x00"
		}
		proxy.Filter(func(sent []byte) testserver.Fault {
			text := strings.ToLower(string(sent))
			if strings.Contains(text, "select 'last'") {
				ran.Store(true)
			} else if ran.Load() && strings.Contains(text, commit) && !cut.Swap(true) {
				return testserver.CutAfter
			}
			return testserver.Pass
		})
		on(url).wantRepliesThenReplays(t, events("a", "b", "c SELECT 'last'"))
		if db.wantEffects("a b c"); !cut.Load() {
			t.Error("no reply was lost")
		}
	})
}

// wantRepliesThenReplays lets the first call of a, b and c fail, but not for good.
func (m method) wantRepliesThenReplays(t *testing.T, requests []event) {
	for i, r := range m.CallAll(t.Context(), requests) {
		if r.Err == nil && r.Value != requests[i].ID || idempotent.IsFinal(r.Err) {
			t.Errorf("got %+v", r)
		}
	}
	testserver.Eventually(t, "a replay", func() bool { return summary(m.CallAll(t.Context(), requests)) == "a+ b+ c+" })
}

func TestMethodThatEndsTheTransactionRepeatsNoNeighbour(t *testing.T) {
	for _, end := range []string{"Commit()", "Rollback()", "COMMIT", "ROLLBACK"} {
		t.Run(end, func(t *testing.T) {
			onEachDriver(t, func(t *testing.T, db database, on func(string) method) {
				m, requests := on(db.url), events("a", "b "+end, "c", "d", "e")
				m.CallAll(t.Context(), requests)
				for i, r := range m.CallAll(t.Context(), requests) {
					var n int
					must(t, db.pool.QueryRow(t.Context(), "SELECT count(*) FROM effects WHERE id = $1", requests[i].ID).Scan(&n))
					if n > 1 || r.Err == nil && n != 1 || r.Err != nil && i != 1 && !errors.Is(r.Err, idempotent.ErrOutcomeUnknown) {
						t.Errorf("%s has %d effects, and got %+v", requests[i].ID, n, r)
					}
				}
			})
		})
	}
}

func TestBatchesThatDeadlockBothFinish(t *testing.T) {
	t.Parallel()
	db := open(t)
	var locked, batches sync.WaitGroup
	var starts atomic.Int64
	locked.Add(2)
	m := wrap(t, pgstore.New(db.pool), func(ctx context.Context, tx pgx.Tx, e event) error {
		// Each batch's second item takes the lock that the other's first has.
		if starts.Add(1); e.ID == "b" || e.ID == "d" {
			locked.Wait()
		}
		return apply(ctx, tx, e)
	})
	const lock = " SELECT pg_advisory_xact_lock"
	batches.Go(func() { want(t, m.CallAll(t.Context(), events("a"+lock+"(1)", "b"+lock+"(2)")), "a b") })
	batches.Go(func() { want(t, m.CallAll(t.Context(), events("c"+lock+"(2)", "d"+lock+"(1)")), "c d") })
	testserver.Eventually(t, "both to hold a lock", func() bool { return starts.Load() >= 4 })
	locked.Add(-2)
	batches.Wait()
	db.wantEffects("a b c d")
	t.Log(starts.Load(), "starts")
}

func TestEachScopeHasItsOwnDatabaseAndTxContext(t *testing.T) {
	t.Parallel()
	acme, others := open(t), open(t)
	store := pgstore.ByScope(func(_ context.Context, scope string) (*pgxpool.Pool, error) {
		if strings.Contains(scope, "nobody") {
			return nil, errors.New("no such tenant")
		} else if strings.Contains(scope, "acme") {
			return acme.pool, nil
		}
		return others.pool, nil
	})
	// The setting is made once in each transaction, so it shows who shared one.
	m := wrap(t, store, func(ctx context.Context, tx pgx.Tx, e event) error {
		_, err := tx.Exec(ctx, "SELECT set_config('app.tenant', $1, true) WHERE current_setting('app.tenant') = 'unset'", e.Tenant+":")
		return cmp.Or(err, apply(ctx, tx, e))
	}, idempotent.WithTxContext(func(ctx context.Context, tx pgx.Tx) (context.Context, error) {
		_, err := tx.Exec(ctx, "SELECT set_config('app.tenant', 'unset', true) WHERE coalesce(current_setting('app.tenant', true), '') = ''")
		return ctx, err
	}))
	requests := events("a", "b", "c", "d", "e", "f", "g", "h")
	for i, tenant := range []string{"acme", "acme", "globex", "globex", "initech", "nobody", "nobody", "acme"} {
		requests[i].Tenant = tenant
	}
	want(t, m.CallAll(t.Context(), requests), "a b c d e unavailable unavailable h")
	acme.wantEffects("acme:a acme:b acme:h")
	others.wantEffects("globex:c globex:d initech:e")
}

func TestCancellingKeepsWhatHasRun(t *testing.T) {
	t.Parallel()
	db := open(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	m := wrap(t, pgstore.New(db.pool), func(ctx context.Context, tx pgx.Tx, e event) error {
		if e.ID == "b" {
			cancel()
		}
		return apply(ctx, tx, e)
	})
	want(t, m.CallAll(ctx, events("a", "b", "c", "d")), "a b unavailable unavailable")
	db.wantEffects("a b")
	want(t, m.CallAll(t.Context(), events("a", "b", "c", "d")), "a+ b+ c d")
	db.wantEffects("a b c d")
}

func TestShutdownWaitsForTheOpenTransaction(t *testing.T) {
	t.Parallel()
	db := open(t)
	var m method
	m = wrap(t, pgstore.New(db.pool), func(ctx context.Context, tx pgx.Tx, e event) error {
		brief, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
		defer cancel()
		if e.ID == "b" && m.Shutdown(brief) == nil {
			t.Error("Shutdown did not wait")
		}
		return apply(ctx, tx, e)
	})
	want(t, m.CallAll(t.Context(), append(events("a", "b"), event{ID: "c", Tenant: "globex"})), "a b unavailable")
	db.wantEffects("a b")
}

func TestObserverHearsOfEachItemOnce(t *testing.T) {
	t.Parallel()
	var outcomes []idempotent.Outcome
	m := wrap(t, pgstore.New(open(t).pool), apply, idempotent.WithObserver(func(ctx context.Context, _ string) (context.Context, func(idempotent.Event)) {
		i := len(outcomes)
		outcomes = append(outcomes, "")
		return ctx, func(e idempotent.Event) { outcomes[i] += e.Outcome }
	}))
	m.CallAll(t.Context(), events("a", "b", "a", "", "c INSERT INTO nodes VALUES (NULL)", "d nonsense", "a other"))
	if got := fmt.Sprint(outcomes); got != "[executed executed replayed rejected failed error mismatch]" {
		t.Error(got)
	}
}

func TestRepeatedItemHasItsWholeRequest(t *testing.T) {
	t.Parallel()
	requests := events("a", "b", "c nonsense")
	requests[0].Note = "note"
	want(t, wrap(t, pgstore.New(open(t).pool), apply).CallAll(t.Context(), requests), "anote b internal")
}

func TestAfterCommitFindsItsNeighboursFinished(t *testing.T) {
	t.Parallel()
	db := open(t)
	var m method
	m = wrap(t, pgstore.New(db.pool), func(ctx context.Context, tx pgx.Tx, e event) error {
		if e.ID == "a" {
			idempotent.AfterCommit(ctx, func(context.Context) {
				if _, err := m.Call(t.Context(), "", events("b")[0]); err != nil {
					t.Error(err)
				}
			})
		}
		return apply(ctx, tx, e)
	})
	m.CallAll(t.Context(), events("a", "b"))
	db.wantEffects("a b")
}

func TestLongBatchHoldsFewItemsAtOnce(t *testing.T) {
	requests := make([]event, 20_000)
	padding := strings.Repeat("x", 4<<10) // 80 MB if every copy were kept
	for i := range requests {
		requests[i] = event{ID: strconv.Itoa(i), Tenant: "acme", SQL: padding}
	}
	var stats runtime.MemStats
	runs := 0
	m := wrap(t, memstore.WithTx(0), func(context.Context, int, event) error {
		if runs++; runs == len(requests) {
			runtime.GC()
			runtime.ReadMemStats(&stats)
		}
		return nil
	})
	for i, r := range m.CallAll(t.Context(), requests) {
		if r.Err != nil || r.Value != requests[i].ID {
			t.Fatalf("item %d got %+v", i, r)
		}
	}
	if runs != len(requests) || stats.HeapAlloc > 40<<20 {
		t.Errorf("%d runs, with %d MB in use", runs, stats.HeapAlloc>>20)
	}
}

func TestContextOfASharedTransactionSaysWhenThatIsOver(t *testing.T) {
	db := open(t)
	handle := pgxhandle.New(db.pool)
	var kept []context.Context
	m := wrap(t, pgstore.New(db.pool), func(ctx context.Context, tx pgx.Tx, e event) error {
		kept = append(kept, ctx)
		return apply(ctx, tx, e)
	})
	for _, result := range m.CallAll(t.Context(), events("a", "b")) {
		must(t, result.Err)
	}
	for _, ctx := range kept {
		if _, err := handle.Exec(context.WithoutCancel(ctx), "INSERT INTO effects VALUES ('late')"); !strings.Contains(fmt.Sprint(err), "transaction of this context is over") {
			t.Errorf("got %v", err)
		}
	}
	db.wantEffects("a b")
}
