//go:build unix && soak

package chaos

import (
	"flag"
	"io"
	"maps"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"
)

var soakTime = flag.Duration("soak", 10*time.Minute, "how long the soak lasts")

const (
	soakEvery    = 20 * time.Millisecond // between intents, on each store
	roundIntents = 1000
)

func TestSoak(t *testing.T) {
	var all sync.WaitGroup // t.Parallel would run only as many as there are cores
	for _, store := range stores {
		all.Go(func() { t.Run(store, func(t *testing.T) { soak(t, store) }) })
	}
	all.Wait()
}

// soak keeps one process alive through rounds of requests and faults, and
// compares what it holds early and late.
func soak(t *testing.T, store string) {
	s := newSite(t, store, 1)
	r := s.newRun(plan{
		ops: operations(store), intents: roundIntents, clients: 8, every: soakEvery,
		lanes: []lane{append(s.network(store), s.exhaust())},
	})
	var samples []usage
	var origins []map[string]int
	start := time.Now()
	for r.seed = *seed; time.Since(start) < *soakTime; r.seed++ {
		r.round()
		samples = append(samples, s.servers[0].atRest())
		origins = append(origins, s.servers[0].goroutines())
	}
	t.Logf("%d rounds in %s", len(samples), time.Since(start).Round(time.Second))
	s.verify(r, start)

	flat := func(name string, slack int, of func(usage) int) {
		var series []int
		for _, u := range samples {
			series = append(series, of(u))
		}
		third := max(1, len(series)/3)
		early, late := median(series[:third]), median(series[len(series)-third:])
		t.Logf("%s: %d early, %d late: %v", name, early, late, series)
		if late > early+slack {
			t.Errorf("%s grew by more than %d", name, slack)
		}
	}
	flat("heap KB", 384, func(u usage) int { return u.Heap >> 10 })
	flat("goroutines", poolSize, func(u usage) int { return u.Goroutines })
	flat("descriptors", poolSize, func(u usage) int { return u.Files })
	logOrigins(t, origins)
}

// logOrigins says which goroutines there were after each round, so that a rise has a name.
func logOrigins(t *testing.T, rounds []map[string]int) {
	series := map[string][]int{}
	for i, round := range rounds {
		for origin, n := range round {
			if series[origin] == nil {
				series[origin] = make([]int, len(rounds))
			}
			series[origin][i] = n
		}
	}
	for _, origin := range slices.Sorted(maps.Keys(series)) {
		t.Logf("  started by %s: %v", origin, series[origin])
	}
}

var createdBy = regexp.MustCompile(`(?m)^created by (?:\S*/)?(\S+)`)

// goroutines counts the server's goroutines by the function that started them.
func (p *process) goroutines() map[string]int {
	res, err := control.Get("http://" + p.addr + "/goroutines")
	if err != nil {
		p.tb.Fatal(err)
	}
	defer res.Body.Close()
	counts := map[string]int{}
	for _, match := range createdBy.FindAllSubmatch(must(io.ReadAll(res.Body)), -1) {
		counts[string(match[1])]++
	}
	return counts
}

// atRest lets background saves end first. Under load, the figures would follow
// how busy the machine is.
func (p *process) atRest() usage {
	time.Sleep(2 * time.Second)
	p.usage() // a sync.Pool takes two collections to empty
	return p.usage()
}

func median(values []int) int { return slices.Sorted(slices.Values(values))[len(values)/2] }
