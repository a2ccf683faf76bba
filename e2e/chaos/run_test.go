//go:build unix

package chaos

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// settleTime is how long every key has to end, once the faults stop.
const settleTime = time.Minute

// A plan is what a run does. It goes on until it has had both its intents and
// its faults.
type plan struct {
	seed     uint64
	ops      []operation
	intents  int
	clients  int
	every    time.Duration // the least time between two intents
	lanes    []lane
	faults   int // at least; each fault of each lane comes once in any case
	unknowns allowance

	habits   func(*intent, *rand.Rand) // if set, adjusts each new intent
	askAll   bool                      // the audit sends each request to every server
	patience time.Duration             // of the audit, for work that goes on; the default is half of settleTime
	// shows, if set, counts the cases that the run is for, and says if there were enough.
	shows func(*run) (note string, enough bool)
}

// A run is a plan being carried out.
type run struct {
	plan
	t       *testing.T
	crowd   clients
	started atomic.Int64 // in this round
	history []*intent
	note    string // for the report

	mu     sync.Mutex
	struck map[string]int
}

func (s *site) newRun(p plan) *run {
	r := &run{plan: p, t: s.t, struck: map[string]int{}}
	r.crowd.addrs, r.crowd.http = s.addrs(), &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: p.clients}}
	return r
}

func (s *site) run(p plan) *run {
	r := s.newRun(p)
	// On a busy machine, a short round can leave every key of a route unknown.
	for range 5 {
		if r.round(); len(r.unanswered()) == 0 && r.showsEnough() || s.t.Failed() {
			break
		}
	}
	return r
}

func (r *run) showsEnough() bool {
	if r.shows == nil {
		return true
	}
	note, enough := r.shows(r)
	r.note = note
	return enough
}

// unanswered returns the routes on which no key ended with a final answer.
func (r *run) unanswered() (paths []string) {
	for _, op := range r.ops {
		if !slices.ContainsFunc(r.history, func(in *intent) bool { return in.path == op.path && in.ended == final }) {
			paths = append(paths, op.path)
		}
	}
	return paths
}

// round carries out the plan on new keys, and then audits them.
func (r *run) round() {
	defer r.crowd.http.CloseIdleConnections()
	ctx, giveUp := context.WithCancel(r.t.Context())
	defer giveUp()
	first := len(r.history)
	r.started.Store(0)

	var lanes sync.WaitGroup
	for i := range r.lanes {
		lanes.Go(func() { r.strike(ctx, i) })
	}
	calm, calmed := context.WithCancel(context.Background())
	go func() {
		lanes.Wait()
		calmed()
	}()
	r.share(giveUp, r.generate(ctx, calm), func(c *client, in *intent) { c.carryOut(ctx, in) })
	lanes.Wait()
	r.audit(ctx, giveUp, r.history[first:])
}

func (r *run) audit(ctx context.Context, giveUp func(), intents []*intent) {
	saved := time.Now().Add(cmp.Or(r.patience, settleTime/2))
	r.share(giveUp, slices.Values(intents), func(c *client, in *intent) {
		if in.leaves != (departure{}) && !c.watch(ctx, in, saved) {
			return
		}
		if c.audit(ctx, in, saved); r.askAll {
			for _, addr := range c.addrs {
				c.send(ctx, addr, in, in.Amount)
			}
		}
	})
}

func (r *run) nextIntent() *intent {
	in := newIntent(r.seed, len(r.history), r.ops)
	if in.unknowns = r.unknowns; r.habits != nil {
		r.habits(in, rand.New(rand.NewPCG(r.seed, 1<<62|uint64(len(r.history)))))
	}
	r.history = append(r.history, in)
	return in
}

func (r *run) generate(ctx, calm context.Context) iter.Seq[*intent] {
	return func(yield func(*intent) bool) {
		start := time.Now()
		for n := 0; ctx.Err() == nil && (n < r.intents || calm.Err() == nil); n++ {
			time.Sleep(time.Until(start.Add(time.Duration(n) * r.every)))
			r.started.Add(1)
			if !yield(r.nextIntent()) {
				return
			}
		}
	}
}

// share hands intents to the clients, and gives up if they stop making progress.
func (r *run) share(giveUp func(), intents iter.Seq[*intent], do func(*client, *intent)) {
	queue := make(chan *intent)
	var workers sync.WaitGroup
	for range r.clients {
		workers.Go(func() {
			c := r.crowd.another()
			for in := range queue {
				do(c, in)
			}
		})
	}
	watchdog := time.AfterFunc(settleTime, giveUp)
	defer watchdog.Stop()
	for in := range intents {
		queue <- in
		watchdog.Reset(settleTime)
	}
	close(queue)
	workers.Wait()
	r.crowd.pending.Wait()
}

// strike deals a lane's faults like cards, spread evenly over the intents. One
// that hits nothing is not counted, and is tried again for as long as a
// busy machine may need.
func (r *run) strike(ctx context.Context, number int) {
	deck := slices.Clone(r.lanes[number])
	random := rand.New(rand.NewPCG(r.seed, 1<<63|uint64(number)))
	count := max(len(deck), r.faults*len(deck)/len(slices.Concat(r.lanes...))+1)
	for i := range count {
		if i%len(deck) == 0 {
			random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		// Some work must get through between two faults.
		due := max(int64((i+1)*r.intents/(count+1)), r.started.Load()+int64(r.clients))
		for r.started.Load() < due {
			if ctx.Err() != nil {
				return
			}
			time.Sleep(5 * time.Millisecond)
		}
		f, seed := deck[i%len(deck)], random.Uint64()
		for deadline := time.Now().Add(settleTime); ctx.Err() == nil && time.Now().Before(deadline); {
			if f.strike(rand.New(rand.NewPCG(seed, 0))) {
				r.mu.Lock()
				r.struck[f.name]++
				r.mu.Unlock()
				break
			}
		}
	}
}

func (r *run) faultCount() (n int) {
	for count := range maps.Values(r.struck) {
		n += count
	}
	return n
}
