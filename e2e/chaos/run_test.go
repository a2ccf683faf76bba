//go:build unix

package chaos

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// settleTime is how long every key has to end, once the faults stop.
const settleTime = time.Minute

// A plan is what a run does. It goes on until it has had both its intents and
// its faults.
type plan struct {
	seed    uint64
	ops     []operation
	intents int
	clients int
	every   time.Duration // the least time between two intents
	lanes   []lane
	faults  int // at least; each fault of each lane comes once in any case
}

// A run is a plan being carried out.
type run struct {
	plan
	clients clients
	started atomic.Int64
	history []*intent

	mu     sync.Mutex
	struck map[string]int
}

func (s *site) run(p plan) *run {
	transport := &http.Transport{MaxIdleConnsPerHost: p.clients}
	defer transport.CloseIdleConnections()
	r := &run{plan: p, struck: map[string]int{}}
	r.clients.addrs, r.clients.http = s.addrs(), &http.Client{Transport: transport}
	ctx, giveUp := context.WithCancel(s.t.Context())
	defer giveUp()

	var lanes sync.WaitGroup
	for i := range p.lanes {
		lanes.Go(func() { r.strike(i) })
	}
	calm, calmed := context.WithCancel(ctx)
	go func() {
		lanes.Wait()
		calmed()
	}()
	r.share(giveUp, r.generate(calm), func(c *client, in *intent) { c.carryOut(ctx, in) })
	lanes.Wait()
	r.share(giveUp, slices.Values(r.history), func(c *client, in *intent) { c.audit(ctx, in) })
	return r
}

func (r *run) generate(calm context.Context) func(func(*intent) bool) {
	return func(yield func(*intent) bool) {
		start := time.Now()
		for n := 0; n < r.intents || calm.Err() == nil; n++ {
			time.Sleep(time.Until(start.Add(time.Duration(n) * r.every)))
			in := newIntent(r.seed, n, r.ops)
			r.history = append(r.history, in)
			r.started.Add(1)
			if !yield(in) {
				return
			}
		}
	}
}

// share hands intents to the clients, and gives up if they stop making progress.
func (r *run) share(giveUp func(), intents func(func(*intent) bool), do func(*client, *intent)) {
	queue := make(chan *intent)
	var workers sync.WaitGroup
	for range r.plan.clients {
		workers.Go(func() {
			c := r.clients.another()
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
	r.clients.pending.Wait()
}

// strike deals a lane's faults like cards, spread evenly over the intents. One
// that hits nothing is not counted, and is tried again.
func (r *run) strike(number int) {
	deck := slices.Clone(r.lanes[number])
	random := rand.New(rand.NewPCG(r.seed, 1<<63|uint64(number)))
	count := max(len(deck), r.faults*len(deck)/len(slices.Concat(r.lanes...))+1)
	for i := range count {
		if i%len(deck) == 0 {
			random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		// Some work must get through between two faults.
		due := max(int64((i+1)*r.intents/(count+1)), r.started.Load()+int64(r.plan.clients))
		for r.started.Load() < due {
			time.Sleep(5 * time.Millisecond)
		}
		f, seed := deck[i%len(deck)], random.Uint64()
		for range 10 {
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
