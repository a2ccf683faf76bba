//go:build unix

package chaos

import (
	"context"
	"fmt"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	burstWork = 100 * time.Millisecond
	capacity  = int(poolSize * time.Second / burstWork) // calls a second
)

func leasedBurst(t *testing.T) {
	// MySQL has only the mixed burst, which includes these calls, to keep the run short.
	onEach(t, sized([]string{"sql", "redis"}, []string{"pgx", "sql", "sqlite", "redis"}), func(t *testing.T, store string) { burst(t, store, steady[:1]) })
}

// mixedBurst has transactions, steps and plain leased calls compete for one pool.
func mixedBurst(t *testing.T) {
	onEach(t, sized([]string{"pgx", "mysql"}, stores), func(t *testing.T, store string) { burst(t, store, on(store, steady)) })
}

// burst sends at least ten times what one server can do before the clients leave.
// It only reports how soon a live request is served, which depends on the machine.
func burst(t *testing.T, store string, ops []operation) {
	size, patience := sized(10*capacity, 50*capacity), sized(time.Second, 2*time.Second)
	s, start := newSteadySite(t, store, 1, burstWork), time.Now()
	r := s.newRun(plan{seed: *seed, ops: ops, clients: 32, unknowns: noKey})
	defer r.crowd.http.CloseIdleConnections()
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()

	served := r.sendAtOnce(s.servers[0].addr, size, patience)
	ended := time.Now()
	live := []*intent{r.nextIntent()}
	r.audit(ctx, giveUp, live)
	r.note = fmt.Sprintf("%d of %d served in time; a live request %.1f s after the end", served, size, time.Since(ended).Seconds())
	r.struck["a burst"]++

	// Work left from the burst may still be piling up, and must end at its own pace.
	s.servers[0].awaitIdle()
	s.servers[0].order("/work", 0)
	r.audit(ctx, giveUp, r.history)
	s.verify(r, start)
}

// sendAtOnce sends each of n new intents once, and returns how many got a final
// answer. The clients' patience starts when the last has sent its request, so a
// slow machine cannot end the burst before it has arrived.
func (r *run) sendAtOnce(addr string, n int, patience time.Duration) int64 {
	ctx, leave := context.WithTimeout(r.t.Context(), settleTime)
	defer leave()
	var sending, all sync.WaitGroup
	var served atomic.Int64
	for range n {
		in, sent := r.nextIntent(), sync.OnceFunc(sending.Done)
		trace := &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { sent() }}
		sending.Add(1)
		all.Go(func() {
			defer sent()
			if r.crowd.send(httptrace.WithClientTrace(ctx, trace), addr, in, in.Amount) == final {
				served.Add(1)
			}
		})
	}
	sending.Wait()
	defer time.AfterFunc(patience, leave).Stop()
	all.Wait()
	return served.Load()
}

// awaitIdle waits until the server has about finished its requests, or has had
// more time than any method gets.
func (p *process) awaitIdle() {
	for deadline := time.Now().Add(settleTime); p.usage().Goroutines > 10*poolSize && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
}
