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
	soakEvery   = 20 * time.Millisecond // between intents, on each store
	soakSamples = 60
)

func TestSoak(t *testing.T) {
	var all sync.WaitGroup
	for _, store := range stores {
		all.Go(func() { t.Run(store, func(t *testing.T) { soak(t, store) }) })
	}
	all.Wait()
}

// soak keeps one process alive through faults, and compares what it holds early and late.
func soak(t *testing.T, store string) {
	s := newSite(t, store, 1)
	var samples []usage
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for range soakSamples {
			samples = append(samples, s.servers[0].usage())
			time.Sleep(*soakTime / soakSamples)
		}
	})
	r := s.run(plan{
		seed: *seed, ops: operations(store), intents: int(*soakTime / soakEvery), clients: 8, every: soakEvery,
		lanes: []lane{append(s.network(store), s.exhaust())}, faults: int(*soakTime / (5 * time.Second)),
	})
	sampler.Wait()
	s.verify(r)

	const fifth = soakSamples / 5
	early, late := samples[fifth:2*fifth], samples[4*fifth:] // the first fifth warms up
	flat := func(name string, slack int, of func(usage) int) {
		before, after := median(early, of), median(late, of)
		t.Logf("%-10s %8d early %8d late", name, before, after)
		if after > before+slack {
			t.Errorf("%s grew by more than %d", name, slack)
		}
	}
	flat("heap", 512<<10, func(u usage) int { return u.Heap })
	flat("goroutines", 10, func(u usage) int { return u.Goroutines })
	flat("files", 10, func(u usage) int { return u.Files })
}

func median(samples []usage, of func(usage) int) int {
	var values []int
	for _, u := range samples {
		values = append(values, of(u))
	}
	slices.Sort(values)
	return values[len(values)/2]
}
