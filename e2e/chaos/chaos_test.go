//go:build unix

package chaos

import (
	"flag"
	"maps"
	"slices"
	"testing"
	"time"
)

var (
	seed        = flag.Uint64("seed", 1, "chooses the intents and the schedule of faults")
	intentCount = flag.Int("intents", 300, "the least number of intents on each store")
	faultCount  = flag.Int("faults", 0, "the least number of faults on each store")
	clientCount = flag.Int("clients", 8, "how many intents are under way at once")
)

func operations(store string) []operation {
	if store == "redis" {
		return leased
	}
	return slices.Concat(transactional, leased)
}

func TestGuaranteesHoldUnderFaults(t *testing.T) {
	for _, store := range stores {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			s, start := newSite(t, store, 3), time.Now()
			r := s.run(plan{seed: *seed, ops: operations(store), intents: *intentCount, clients: *clientCount, lanes: s.everyFault(store), faults: *faultCount})
			t.Logf("seed %d, %s", *seed, time.Since(start).Round(time.Second))
			s.verify(r)
			if n := r.faultCount(); n < *faultCount {
				t.Errorf("only %d faults hit anything", n)
			}
		})
	}
}

// verify logs what a run did, and fails the test for each rule that it broke.
func (s *site) verify(r *run) {
	t, b := s.t, s.books()
	ends := map[string]map[verdict]int{}
	for _, in := range r.history {
		if ends[in.path] == nil {
			ends[in.path] = map[verdict]int{}
		}
		ends[in.path][in.ended]++
	}
	t.Logf("%d intents, %d requests, %d faults, %d rows, %d charges", len(r.history), r.crowd.requests.Load(), r.faultCount(), len(b.rows), len(b.charges))
	for _, path := range slices.Sorted(maps.Keys(ends)) {
		t.Logf("%-12s %6d final %5d unknown", path, ends[path][final], ends[path][unknown])
		if ends[path][final] == 0 {
			t.Errorf("%s never gave a final answer, so the run shows nothing about it", path)
		}
	}
	for _, f := range slices.Concat(r.lanes...) {
		t.Logf("%4d × %s", r.struck[f.name], f.name)
		if r.struck[f.name] == 0 {
			t.Errorf("%q never hit anything", f.name)
		}
	}
	for rule, found := range check(r.history, b) {
		t.Errorf("%s: %d times", rule, len(found))
		for _, text := range found[:min(3, len(found))] {
			t.Log(text)
		}
	}
}
