package lock

import (
	"cmp"
	"fmt"
	"go/token"
	"maps"
	"slices"
	"strings"
)

// A Hazard is a change that would strand, repeat or empty a live record.
type Hazard struct {
	Option string    // of the annotation, if the change is there
	Pos    token.Pos // of a field or a step, if the change is there

	Change  string
	Effect  string // on a retry
	SafeWay string
}

const (
	runsAgain   = "a retry would not find its record, and would run again"
	newMethod   = ", and make the change in a new method"
	staysHeld   = "a request whose outcome is unknown would no longer go on, but wait for an operator"
	settleFirst = "settle the unknown records with idemctl first"
)

// A comparison is of one operation with its earlier self.
type comparison struct {
	was, now *Operation
	unalias  func(typeName string) string
	hazards  []Hazard
}

// Follow makes op the successor of was, whose history it takes over, and returns
// the changes that are not harmless. unalias gives today's name of a type such as money.Amount.
func (op *Operation) Follow(was *Operation, unalias func(typeName string) string) []Hazard {
	c := &comparison{was: was, now: op, unalias: unalias}
	op.inherit(was)
	op.Dropped = maps.Clone(was.Dropped)
	c.address()
	c.guarantee()
	c.request()
	c.result()
	c.steps()
	maps.DeleteFunc(op.Dropped, func(path, _ string) bool { return op.Values.At(path) != nil })
	return c.hazards
}

func (c *comparison) option(name, change, effect, safeWay string) {
	c.hazards = append(c.hazards, Hazard{Option: name, Change: change, Effect: effect, SafeWay: safeWay})
}

func (c *comparison) at(pos token.Pos, change, effect, safeWay string) {
	c.hazards = append(c.hazards, Hazard{Pos: pos, Change: change, Effect: effect, SafeWay: safeWay})
}

func changed(what, was, now string) string {
	return fmt.Sprintf("%s changed from %s to %s", what, cmp.Or(was, "none"), cmp.Or(now, "none"))
}

// address compares what decides where a record is, and for how long.
func (c *comparison) address() {
	was, now := c.was, c.now
	if was.Scope != now.Scope {
		c.option("scope", changed("the scope", was.Scope, now.Scope),
			"a retry would miss its record and run again, or be refused", "keep the scope as it was"+newMethod)
	}
	if was.Keyspace != now.Keyspace {
		c.option("keyspace", changed("the keyspace", was.Keyspace, now.Keyspace), runsAgain, "keep the keyspace as it was"+newMethod)
	}
	if was.Key != now.Key {
		c.option("keyfield", changed("the source of the key", was.Key, now.Key), runsAgain, "keep the source as it was"+newMethod)
	}
	if now.TTL < was.TTL {
		c.option("ttl", changed("ttl", was.ttl(), now.ttl()),
			"a retry that comes after "+now.ttl()+" would run again", "keep ttl="+was.ttl()+" until no client retries that late")
	}
}

// guarantee compares what becomes of a record that is not finished.
func (c *comparison) guarantee() {
	if c.was.Background != "" && c.now.Background == "" {
		c.at(token.NoPos, "it no longer runs in the background", "a stored request that is not finished would wait for a retry that may never come",
			"keep async=true or unknown=resume until no record of it is unfinished")
	}
	was, now := c.was.Guarantee, c.now.Guarantee
	switch change := changed("the guarantee", was, now); {
	case was == now, now == Reconcile:
	case now == Rerun:
		c.option("unknown", change, "a request whose outcome is unknown would run again, though its first attempt was not written for that",
			"deploy downstream keys for every effect, and "+settleFirst)
	case was == Rerun, was == Reconcile:
		c.option("unknown", change, staysHeld, settleFirst)
	}
}

func (c *comparison) result() {
	was, now := c.was, c.now
	switch {
	case was.Ref == "":
	case now.Ref == "":
		c.option("rebuild", "rebuild= was removed", "a retry would get 503 until its record expires, since the record holds only "+was.Ref,
			"keep rebuild= and ref="+newMethod)
	case was.Ref != now.Ref:
		c.option("ref", changed("ref", was.Ref, now.Ref), "a replay would be rebuilt from the wrong value", "keep ref= as it was"+newMethod)
	default:
		c.stored(Ref)
	}
	// Under rebuild= a result matters only if records were made without it.
	if was.Values.At(Result) != nil {
		c.stored(Result)
	} else if now.Ref != "" {
		delete(now.Values.Members, Result)
	}
}

func (c *comparison) steps() {
	for _, path := range c.was.Values.names() {
		name, isStep := strings.CutPrefix(path, Step)
		switch now := c.now.Values.At(path); {
		case !isStep:
		case now == nil && strings.Contains(name, "("): // one of several types under a name, which has a line of its own
		case now == nil:
			c.at(token.NoPos, fmt.Sprintf("the step %q was renamed or removed", unescape(name)),
				"a request that resumes would not find that it has finished the step, and could repeat its effect",
				"keep the step's name; before you remove it, let the unfinished records end")
		case now.Type == Unknown: // for now, as in code that does not compile
			c.now.Values.Set(path, c.was.Values.At(path))
		default:
			c.stored(path)
		}
	}
	for _, name := range c.was.Downstream {
		if !slices.Contains(c.now.Downstream, name) {
			c.at(token.NoPos, fmt.Sprintf("the downstream key %q was renamed or removed", unescape(name)),
				"a request that runs again would send another key, and could repeat its effect",
				"keep the key's name; before you remove it, let the unfinished records end")
		}
	}
}
