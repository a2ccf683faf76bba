//go:build unix

package chaos

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen"
	runner "github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

type rollingJob struct {
	Tenant string
	Number int
}

// A rollingInstance is a wrapper with connections of its own, which end when it stops.
type rollingInstance struct {
	*gen.Wrapper
	*gen.Method[rollingJob, int]
	store      idempotent.Store
	disconnect func() error
}

// startRolling gives a request one attempt, and a ttl that is over before that starts. So
// an attempt that is wrongly counted leaves its request unfinished.
func startRolling(t *testing.T, kind, address string, workers int, effect func(rollingJob)) (in rollingInstance) {
	var txStore idempotent.TxStore[*sql.Tx]
	switch kind {
	case "redis":
		client := redis.NewClient(&redis.Options{Addr: address})
		in.store, in.disconnect = must(redisstore.New(t.Context(), client)), client.Close
	case "sqlite":
		store := must(sqlitestore.Open(address))
		txStore, in.disconnect = store, store.Close
	default:
		db := must(sql.Open(kind, address))
		db.SetMaxOpenConns(6) // fewer than the workers, so that some wait when it stops
		if txStore, in.disconnect = pgstore.NewSQL(db), db.Close; kind == "mysql" {
			txStore = mysqlstore.New(db)
		}
	}
	if txStore != nil {
		in.store = txStore
	}
	// One instance can keep another from SQLite's writer for as long as the backlog lasts.
	patience := idempotent.WithStoreTimeout(time.Minute)
	in.Wrapper = gen.NewWrapper(in.store, idempotent.WithWorkers(workers), idempotent.WithMaxResumes(1), idempotent.WithLease(5*time.Second), patience,
		idempotent.WithSweepInterval(0), idempotent.WithLogger(slog.New(slog.DiscardHandler)))
	op := gen.Operation[rollingJob, int]{Name: "roll", Background: runner.New, Async: true, TTL: time.Second, Scopes: []gen.Scope{{Name: "tenant", Field: "Tenant"}}}
	if txStore == nil {
		in.Method = gen.Leased(in.Wrapper, op, func(_ context.Context, j rollingJob) (int, error) { effect(j); return 0, nil })
	} else {
		in.Method = gen.Transactional(in.Wrapper, txStore, op, func(ctx context.Context, tx *sql.Tx, j rollingJob) (int, error) {
			_, err := tx.ExecContext(ctx, fmt.Sprintf("INSERT INTO payments (run) VALUES (%d)", j.Number))
			effect(j)
			return 0, err
		})
	}
	return must(in, in.Start())
}

func TestRollingRestartsFinishADeepBacklog(t *testing.T) {
	onEach(t, []string{"pgx", "mysql", "sqlite", "redis"}, func(t *testing.T, kind string) {
		s, jobs := &site{t: t}, sized(300, 5000)
		address, runs := s.openStore(kind), make([]atomic.Int32, jobs)
		effect := func(j rollingJob) {
			runs[j.Number].Add(1)
			time.Sleep(20 * time.Millisecond)
		}
		var stopping sync.WaitGroup
		stop := func(in rollingInstance, grace time.Duration) {
			ctx, cancel := context.WithTimeout(context.Background(), grace)
			defer cancel()
			_ = in.Shutdown(ctx) // a short grace is meant to run out
			stopping.Go(func() { _, _ = in.Shutdown(context.Background()), in.disconnect() })
		}
		defer stopping.Wait()
		front := startRolling(t, kind, address, 0, effect)
		defer stop(front, time.Minute)
		id := func(number int) idempotent.ID {
			return idempotent.ID{Scope: strings.Repeat("t", 1+number%3), Key: fmt.Sprint(number)}
		}
		for number := range jobs {
			if _, err := front.Call(t.Context(), id(number).Key, rollingJob{id(number).Scope, number}); !errors.Is(err, idempotent.ErrInProgress) {
				t.Fatal(err)
			}
		}
		fleet := []rollingInstance{startRolling(t, kind, address, 8, effect), startRolling(t, kind, address, 8, effect)}
		for restart := range sized(8, 60) {
			time.Sleep(sized(100*time.Millisecond, time.Second))
			stop(fleet[restart%2], []time.Duration{time.Minute, time.Minute, 0}[restart%3])
			fleet[restart%2] = startRolling(t, kind, address, 8, effect)
		}
		defer stop(fleet[0], time.Minute)
		defer stop(fleet[1], time.Minute)
		for number := range jobs {
			testserver.Eventually(t, fmt.Sprint("job ", number, " to finish"), func() bool {
				v := must(front.store.Get(t.Context(), id(number)))
				if v.Record != nil && v.Record.Held() {
					t.Fatalf("job %d is held as %s: %s", number, v.State(), v.Record.Detail)
				}
				return v.Record == nil || v.Record.State == idempotent.StateCompleted
			})
			if n := runs[number].Load(); n == 0 || n > 1 && s.db == nil {
				t.Errorf("job %d ran %d times", number, n)
			}
		}
		if s.db != nil {
			var rows, distinct int
			if err := s.db.QueryRow("SELECT count(*), count(DISTINCT run) FROM payments").Scan(&rows, &distinct); err != nil || rows != jobs || distinct != jobs {
				t.Errorf("%d rows, of %d jobs; want %d: %v", rows, distinct, jobs, err)
			}
		}
	})
}
