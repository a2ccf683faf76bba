//go:build unix

package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// clients are what all of a run's clients share.
type clients struct {
	addrs    []string
	http     *http.Client
	pending  sync.WaitGroup // requests and retries that nobody is waiting for
	requests atomic.Int64
	stalled  atomic.Int64
}

// A client stays with a server for as long as that answers.
type client struct {
	*clients
	at int
}

func (cs *clients) another() *client { return &client{cs, rand.N(len(cs.addrs))} }

// carryOut sends an intent as its habits say, and retries until it has an answer.
func (c *client) carryOut(ctx context.Context, in *intent) {
	pursue := (*client).insist
	if in.leaves != (departure{}) {
		pursue = (*client).sendAndLeave
	}
	for range in.duplicates {
		c.pending.Go(func() { pursue(c.another(), ctx, in, in.Amount) })
	}
	if in.changed {
		c.pending.Go(func() { pursue(c.another(), ctx, in, in.Amount+1) })
	}
	if in.hangUp > 0 {
		brief, cancel := context.WithTimeout(ctx, in.hangUp)
		c.send(brief, c.addrs[c.at], in, in.Amount)
		cancel()
	}
	pursue(c, ctx, in, in.Amount)
	if in.retention == BriefRetention {
		for range 2 { // these race the expiry, the sweeper and each other
			c.pending.Go(func() {
				time.Sleep(BriefRetention*3/4 + rand.N(BriefRetention/2))
				c.another().insist(ctx, in, in.Amount)
			})
		}
	}
	if oneIn(20) {
		c.at = rand.N(len(c.addrs))
	}
}

// audit asks once more when the faults are over, which finds a record that was lost.
// A server may still be saving the key's result, which it must have done by saved.
func (c *client) audit(ctx context.Context, in *intent, saved time.Time) {
	for ; ; time.Sleep(50 * time.Millisecond) {
		in.ended = c.insist(ctx, in, in.Amount)
		if in.ended == refused && in.changed {
			in.ended = c.insist(ctx, in, in.Amount+1)
		}
		if in.ended != unknown || in.mayStayUnknown() || time.Now().After(saved) {
			return
		}
	}
}

// insist retries until the answer is one to stop at. It leaves a slow request
// running, because what a frozen server says when it wakes must be right too.
func (c *client) insist(ctx context.Context, in *intent, amount int64) verdict {
	defer c.noteIfStalled(ctx, in, amount)
	for try := 1; ctx.Err() == nil; try++ {
		addr, answered := c.addrs[c.at], make(chan verdict, 1)
		c.pending.Go(func() { answered <- c.send(ctx, addr, in, amount) })
		select {
		case v := <-answered:
			if v != retry && v != accepted && v != invalid {
				return v
			}
			time.Sleep(time.Duration(min(try*try, 50)) * 2 * time.Millisecond)
		case <-time.After(time.Duration(try) * Lease):
		}
		c.at = (c.at + 1) % len(c.addrs)
	}
	return retry
}

// noteIfStalled names a request that made the run give up. After that no key is
// audited, so the checker's report alone would hide it among thousands.
func (c *client) noteIfStalled(ctx context.Context, in *intent, amount int64) {
	if ctx.Err() != nil && in.leaves == (departure{}) {
		in.mu.Lock()
		defer in.mu.Unlock()
		if in.putOff.status != 0 && c.stalled.Add(1) <= 10 {
			log.Printf("gave up on %s key %s of %s for %d, last told %+v", in.path, in.Ref, in.tenant, amount, in.putOff)
		}
	}
}

func (cs *clients) send(ctx context.Context, addr string, in *intent, amount int64) verdict {
	cs.requests.Add(1)
	a, err := cs.ask(ctx, http.MethodPost, addr, in, must(json.Marshal(struct {
		Payment
		extra
	}{Payment{in.Ref, amount}, in.extra})))
	if a.amount = amount; err != nil {
		return retry
	}
	return in.hear(a)
}

func (cs *clients) ask(ctx context.Context, method, addr string, in *intent, request []byte) (answer, error) {
	sent := time.Now().UnixMicro()
	r := must(http.NewRequestWithContext(ctx, method, "http://"+addr+in.path, bytes.NewReader(request)))
	r.Header.Set("X-Tenant", in.tenant)
	r.Header.Set("Idempotency-Key", in.Ref)
	res, err := cs.http.Do(r)
	if err != nil {
		return answer{}, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return answer{status: res.StatusCode, body: string(body), at: time.Now().UnixMicro(), sent: sent}, err
}
