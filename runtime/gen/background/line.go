package background

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// A line is the scopes that have work due. The first gets a worker and goes to the back. A new
// one starts at the back, or at the front if it has begun to have work to recover.
type line struct {
	places map[string]place
	turns  int64 // given out so far

	// plan is the order in which to take the work. A zero ID stands for whatever has been
	// due the longest, which a store hands out in bulk and to one instance only.
	plan  []storage.ID
	until time.Time // when to make the next plan
}

type place struct {
	turn       int64
	recovering bool
}

type job struct {
	id        storage.ID
	recovery  bool
	age       int // its rank by when it was due
	round     int // and among its scope's jobs
	scopeTurn int64
}

// arrange makes the plan. A queued record with a longer pause than fresh has been tried before.
func (l *line) arrange(waiting []storage.Waiting, fresh time.Duration) {
	waiting = slices.DeleteFunc(waiting, func(w storage.Waiting) bool { return w.DueIn > 0 })
	slices.SortStableFunc(waiting, func(a, b storage.Waiting) int { return cmp.Compare(a.DueIn, b.DueIn) })
	jobs := make([]job, 0, len(waiting))
	for _, recovery := range []bool{true, false} {
		for age, w := range waiting {
			if recovery == (!w.Queued || w.Pause > fresh) {
				jobs = append(jobs, job{id: w.ID, recovery: recovery, age: age})
			}
		}
	}
	earlier, rounds := l.places, map[string]int{}
	l.places = make(map[string]place, len(earlier))
	for i := range jobs {
		j := &jobs[i]
		if j.round = rounds[j.id.Scope]; j.round == 0 {
			p, known := earlier[j.id.Scope]
			if l.turns++; j.recovery && !p.recovering {
				p.turn = math.MinInt64 + l.turns
			} else if !known {
				p.turn = l.turns
			}
			l.places[j.id.Scope] = place{p.turn, j.recovery}
		}
		j.scopeTurn, rounds[j.id.Scope] = l.places[j.id.Scope].turn, j.round+1
	}
	slices.SortFunc(jobs, func(a, b job) int { return cmp.Or(a.round-b.round, cmp.Compare(a.scopeTurn, b.scopeTurn)) })
	l.plan = make([]storage.ID, len(jobs))
	oldest := len(jobs)
	for i, j := range slices.Backward(jobs) {
		if oldest = min(oldest, j.age); j.age > oldest {
			l.plan[i] = j.id
		}
	}
}

// next takes n jobs off the plan, and returns those that go before older ones.
func (l *line) next(n int) []storage.ID {
	n = min(n, len(l.plan))
	ids := l.plan[:n]
	l.plan = l.plan[n:]
	return slices.DeleteFunc(ids, func(id storage.ID) bool { return id == storage.ID{} })
}

func (l *line) served(scope string) {
	if p, waits := l.places[scope]; waits {
		l.turns++
		l.places[scope] = place{l.turns, p.recovering}
	}
}
