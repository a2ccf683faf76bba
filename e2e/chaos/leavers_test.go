//go:build unix

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

func clientsThatLeave(t *testing.T) {
	onEach(t, sized([]string{"pgx", "mysql", "sqlite", "redis"}, stores), func(t *testing.T, store string) {
		s := newBackgroundSite(t, store, "")
		lanes := []lane{{s.kill()}}
		if s.store != nil {
			lanes = append(lanes, lane{s.restart(), s.partition()})
		}
		s.play(plan{
			ops: on(store, background), intents: sized(100, 4000), lanes: sized(lanes, s.everyFault(store)), faults: sized(0, 25),
			habits: aThirdLeave, shows: finishedAlone,
		})
	})
}

func newBackgroundSite(t *testing.T, store string, f flaw) *site {
	s := &site{t: t, provider: Provider{LosesReplies: true}}
	return s.serve(role{Kind: store, Store: s.openStore(store), Background: true, Flaw: f}, 3)
}

func aThirdLeave(in *intent, r *rand.Rand) {
	if r.IntN(3) == 0 {
		in.leaves = []departure{
			{afterAnswer: true},
			{afterSending: between(r, time.Microsecond, 5*time.Millisecond)},
			{afterSending: between(r, time.Microsecond, Lease)},
		}[r.IntN(3)]
	}
}

// finishedAlone wants a payment on each route that no client stayed for.
func finishedAlone(r *run) (note string, enough bool) {
	var left, arrived, finished int
	routes := map[operation]bool{}
	for _, in := range r.history {
		if in.leaves == (departure{}) {
			continue
		}
		if left++; in.ended != absent {
			arrived++
		}
		if in.ended == final && in.unanswered {
			finished++
			routes[in.operation] = true
		}
	}
	enough = true
	for _, op := range r.ops {
		enough = enough && routes[op]
	}
	return fmt.Sprintf("%d left; %d of those were accepted, and %d finished with no client", left, arrived, finished), enough
}

// sendAndLeave behaves like any client until the intent's departure.
func (c *client) sendAndLeave(ctx context.Context, in *intent, amount int64) verdict {
	if in.leaves.afterAnswer {
		return c.send(ctx, c.addrs[c.at], in, amount)
	}
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	trace := &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { time.AfterFunc(in.leaves.afterSending, leave) }}
	return c.insist(httptrace.WithClientTrace(ctx, trace), in, amount)
}

// watch reports whether an abandoned key has ended by the deadline. It asks only for
// the status, because a retry would finish the work itself.
func (c *client) watch(ctx context.Context, in *intent, deadline time.Time) bool {
	for in.unanswered = !in.heard(final); ; time.Sleep(50 * time.Millisecond) {
		var status struct{ State idempotent.State }
		a, err := c.ask(ctx, http.MethodGet, c.addrs[c.at], in, nil)
		_ = json.Unmarshal([]byte(a.body), &status) // a failure has no state
		switch state := status.State; {
		case state == idempotent.StateCompleted, state == idempotent.StateFailed, state == idempotent.StateUnknown && in.holds:
			return true
		case state == idempotent.StateAbsent:
			in.ended, in.unused = absent, a.sent
			return false
		case ctx.Err() != nil || err == nil && a.status == http.StatusOK && time.Now().After(deadline):
			return false
		}
	}
}

func TestCheckerCatchesWorkThatNobodyFinishes(t *testing.T) {
	t.Parallel()
	s := newBackgroundSite(t, "redis", noWorkers)
	leave := func(in *intent, _ *rand.Rand) { in.leaves.afterAnswer = true }
	s.wantViolation(plan{ops: background[:3], habits: leave, patience: Lease}, stuck)
}
