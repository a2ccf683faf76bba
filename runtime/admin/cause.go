package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// A Group is the unresolved records of one operation and state whose last attempts
// ended alike.
type Group struct {
	Operation string           `json:"operation"`
	State     idempotent.State `json:"state"`
	// Cause is their last error, without what differs from call to call: addresses,
	// ports, IDs, times and durations. Status codes stay.
	Cause string `json:"text"`
	// CauseID is for [Filter]. It is empty if the errors are sealed, and no key opened them.
	CauseID  string    `json:"cause"`
	Records  int       `json:"records"`
	Attempts int       `json:"attempts"` // the most that any of them has had
	First    time.Time `json:"first"`    // the earliest of their last writes
	Last     time.Time `json:"last"`     // and the latest
}

// Causes groups the unresolved records that match f and are not running, the largest
// group first. For sealed records, pass the wrapper's [idempotent.WithSealing].
func Causes(ctx context.Context, store Store, f Filter, opts ...idempotent.Option) ([]Group, error) {
	if len(f.States) == 0 {
		f.States = Unresolved()
	}
	groups := map[Group]Group{}
	for e, err := range List(ctx, store, f, opts...) {
		if err != nil {
			return nil, err
		}
		if !e.stopped() {
			continue
		}
		name := Group{Operation: e.Operation, State: e.State, Cause: e.cause()}
		g, seen := groups[name]
		if !seen {
			g = name
			g.CauseID, g.First = e.CauseID(), e.UpdatedAt
		}
		g.add(e)
		groups[name] = g
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b Group) int {
		return cmp.Or(b.Records-a.Records, cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.State, b.State), cmp.Compare(a.Cause, b.Cause))
	}), nil
}

func (g *Group) add(e Entry) {
	g.Records, g.Attempts = g.Records+1, max(g.Attempts, e.Attempts)
	if e.UpdatedAt.Before(g.First) {
		g.First = e.UpdatedAt
	}
	if e.UpdatedAt.After(g.Last) {
		g.Last = e.UpdatedAt
	}
}

// CauseID names the entry's [Group.Cause]. It is empty for a record that is running
// or resolved, or whose error is sealed.
func (e Entry) CauseID() string {
	if !e.stopped() || e.ErrorSealed {
		return ""
	}
	return idempotent.KeyDigest(e.cause())
}

func (e Entry) stopped() bool { return unresolved(e.State) && e.State != idempotent.StateProcessing }

func (e Entry) cause() string {
	if e.ErrorSealed {
		return "(sealed)"
	}
	return cmp.Or(generalize(e.Error), "(no error is stored)")
}
