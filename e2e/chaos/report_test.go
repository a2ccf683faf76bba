//go:build unix

package chaos

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

var figures = flag.Bool("figures", false, "print each run's figures as a row of a Markdown table, and the totals at the end")

// totals add up the runs of this process.
var totals = struct {
	sync.Mutex
	intents, violations int
	struck              map[string]int
}{struck: map[string]int{}}

// verify fails the test for each rule that a run broke, and for a run that shows nothing.
func (s *site) verify(r *run, start time.Time) {
	t, violated := s.t, 0
	if paths := r.unanswered(); paths != nil {
		t.Errorf("%v never gave a final answer, so the run shows nothing about them", paths)
	}
	if !r.showsEnough() {
		t.Errorf("the run shows too little: %s", r.note)
	}
	for _, f := range slices.Concat(r.lanes...) {
		if r.struck[f.name] == 0 {
			t.Errorf("%q never hit anything", f.name)
		}
	}
	if n := r.faultCount(); n < r.faults {
		t.Errorf("only %d faults hit anything", n)
	}
	for rule, found := range check(r.history, s.books()) {
		violated += len(found)
		t.Errorf("seed %d, %s: %d times", r.seed, rule, len(found))
		for _, text := range found[:min(3, len(found))] {
			t.Log(text)
		}
	}
	r.report(violated, time.Since(start))
}

func (r *run) report(violated int, took time.Duration) {
	var inTx, unknowns int
	for _, in := range r.history {
		if in.inTransaction() {
			inTx++
		}
		if in.ended == unknown {
			unknowns++
		}
	}
	const header = "| run | transactional | leased | requests | faults | left unknown | violations | time | note |"
	row := fmt.Sprintf("| %s | %d | %d | %d | %d | %d | %d | %.0f s | %s |", strings.TrimPrefix(r.t.Name(), "TestGuaranteesHold/"),
		inTx, len(r.history)-inTx, r.crowd.requests.Load(), r.faultCount(), unknowns, violated, took.Seconds(), cmp.Or(r.note, "-"))
	if !*figures {
		r.t.Logf("\n%s\n%s\n%v", header, row, r.struck)
		return
	}
	totals.Lock()
	defer totals.Unlock()
	if totals.intents == 0 {
		fmt.Println(header)
	}
	fmt.Println(row)
	totals.intents, totals.violations = totals.intents+len(r.history), totals.violations+violated
	for name, n := range r.struck {
		totals.struck[name] += n
	}
}

func printTotals() {
	totals.Lock()
	defer totals.Unlock()
	faults := 0
	for _, name := range slices.Sorted(maps.Keys(totals.struck)) {
		fmt.Printf("| %s | %d |\n", name, totals.struck[name])
		faults += totals.struck[name]
	}
	fmt.Printf("seed %d: %d payments through %d faults, %d violations\n", *seed, totals.intents, faults, totals.violations)
}
