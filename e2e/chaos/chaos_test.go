//go:build unix

package chaos

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testserver"
)

var (
	seed        = flag.Uint64("seed", 1, "chooses the intents and the schedule of faults")
	intentCount = flag.Int("intents", 300, "the least number of intents on each store")
	faultCount  = flag.Int("faults", 0, "the least number of faults on each store")
	clientCount = flag.Int("clients", 8, "how many intents are under way at once")
	full        = flag.Bool("full", false, "run every scenario on every store that has it, and at its full size")
)

// sized chooses between a scenario's short form and its full one.
func sized[T any](short, long T) T {
	if *full {
		return long
	}
	return short
}

func operations(store string) []operation { return on(store, slices.Concat(transactional, leased)) }

func onEach(t *testing.T, stores []string, test func(t *testing.T, store string)) {
	for _, store := range stores {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			test(t, store)
		})
	}
}

// play carries out a plan with the flags' seed and clients, and verifies the run.
func (s *site) play(p plan) {
	start := time.Now()
	p.seed, p.clients = *seed, *clientCount
	s.verify(s.run(p), start)
}

func TestGuaranteesHold(t *testing.T) {
	if *figures {
		t.Cleanup(printTotals)
	}
	t.Run("faults", everyFault)
	t.Run("batches", batches)
	t.Run("standby", postgresFailover)
	t.Run("sentinel", sentinelFailover)
	t.Run("pgbouncer", throughPgBouncer)
	t.Run("graceful", gracefulRestartsInAnOutage)
	t.Run("burst", leasedBurst)
	t.Run("mixed-burst", mixedBurst)
	t.Run("releases", releasesSideBySide)
	t.Run("versions", versionsSideBySide)
	t.Run("leavers", clientsThatLeave)
}

func everyFault(t *testing.T) {
	onEach(t, append([]string{"opensql"}, stores...), func(t *testing.T, store string) {
		s := newSite(t, store, 3)
		lanes := s.everyFault(store)
		if *full && (store == "pgx" || store == "opensql" || store == "mysql") { // a short run may make no group
			lanes[len(lanes)-1] = append(lanes[len(lanes)-1], s.groupFaults(store)...)
		}
		s.play(plan{ops: operations(store), intents: *intentCount, lanes: lanes, faults: *faultCount})
	})
}

func throughPgBouncer(t *testing.T) {
	onEach(t, sized([]string{"pgx", "pq"}, []string{"pgx", "sql", "pq"}), func(t *testing.T, driver string) {
		s := &site{t: t}
		url := testserver.StartPostgres(t).Database(t)
		s.createTables(url)
		s.wire, url = testserver.ProxyURL(t, testserver.PgBouncer(t, url))
		if driver != "pq" {
			url += "&default_query_exec_mode=exec"
		}
		s.serve(role{Kind: driver, Store: url}, 3)
		s.play(plan{ops: operations(driver), intents: sized(200, 2000), lanes: s.everyFault(driver), faults: sized(0, 20)})
	})
}

func gracefulRestartsInAnOutage(t *testing.T) {
	onEach(t, sized([]string{"pgx", "redis"}, []string{"pgx", "sql", "mysql", "redis"}), func(t *testing.T, store string) {
		s := newSteadySite(t, store, 2, 10*time.Millisecond)
		s.play(plan{ops: on(store, steady), intents: sized(200, 2000), lanes: []lane{{s.restartInOutage()}}, faults: sized(0, 2), unknowns: noKey})
	})
}
