//go:build unix && soak

package chaos

import (
	"flag"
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
	start := time.Now()
	for r.seed = *seed; time.Since(start) < *soakTime; r.seed++ {
		r.round()
		samples = append(samples, s.servers[0].atRest())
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
}

// atRest lets background saves end first. Under load, the figures would follow
// how busy the machine is.
func (p *process) atRest() usage {
	time.Sleep(2 * time.Second)
	p.usage() // a sync.Pool takes two collections to empty
	return p.usage()
}

func median(values []int) int { return slices.Sorted(slices.Values(values))[len(values)/2] }
