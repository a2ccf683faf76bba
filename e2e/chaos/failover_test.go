//go:build unix

package chaos

import (
	"database/sql"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testserver"
)

// playFailovers keeps a steady flow of payments going, since a failover takes its
// time. No server dies, so whatever a client was told must be there in the end.
func (s *site) playFailovers(store string, failovers lane, times int) {
	s.play(plan{
		ops: operations(store), intents: sized(200, 3000), every: sized(10*time.Millisecond, time.Millisecond),
		lanes: []lane{failovers}, faults: sized(0, times), unknowns: unanswered,
	})
}

func postgresFailover(t *testing.T) {
	onEach(t, sized([]string{"pgx", "sql"}, []string{"pgx", "sql", "pgx-local"}), func(t *testing.T, name string) {
		driver, local := strings.CutSuffix(name, "-local")
		var settings []string
		if local {
			settings = append(settings, "synchronous_commit=local")
		}
		p := &pair{site: &site{t: t}}
		p.store, p.standby = testserver.StartSyncPostgres(t, settings...)
		url := p.store.Database(t)
		p.createTables(url)
		p.wire, url = testserver.ProxyURL(t, url)
		p.db = must(sql.Open("pgx", url)) // the books follow the primary too
		p.db.SetMaxIdleConns(0)
		defer p.db.Close()
		p.serve(role{Kind: driver, Store: url}, 3)
		p.playFailovers(driver, lane{p.losePrimary(), p.loseStandbyAndPrimary()}, 3)
	})
}

// A pair is a site whose PostgreSQL has a synchronous standby.
type pair struct {
	*site
	standby *testserver.Server
}

// promote replaces the primary, which has crashed, and gives the new one a standby.
func (p *pair) promote() {
	p.standby.Promote(p.t)
	p.store, p.standby = p.standby, p.standby.StartStandby(p.t)
	p.wire.Retarget(p.store.Addr)
}

func (p *pair) losePrimary() fault {
	return fault{"fail over to the standby", func(*rand.Rand) bool {
		p.store.Crash()
		p.promote()
		return true
	}}
}

// loseStandbyAndPrimary leaves commits waiting for longer than every time limit,
// and then loses them.
func (p *pair) loseStandbyAndPrimary() fault {
	return fault{"fail over to a standby that was down", func(r *rand.Rand) bool {
		p.standby.Crash()
		time.Sleep(between(r, 2*time.Second, 3*time.Second))
		p.store.Crash()
		p.standby.Start(p.t)
		p.promote()
		return true
	}}
}

func sentinelFailover(t *testing.T) {
	onEach(t, []string{"planned", "unplanned"}, func(t *testing.T, kind string) {
		g := testserver.StartSentinels(t)
		s := (&site{t: t}).serve(role{Kind: "redis", Store: g.MasterName, Sentinels: g.Addrs}, 3)
		s.playFailovers("redis", lane{{kind + " Sentinel failover", func(*rand.Rand) bool {
			if kind == "planned" {
				g.Failover(t)
			} else {
				g.CrashMaster(t)
				g.Replica.Start(t)
			}
			g.AwaitReplica(t)
			return true
		}}}, 1)
	})
}
