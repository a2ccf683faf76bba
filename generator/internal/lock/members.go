package lock

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A pair is a member before and after. One side is nil if it was added or removed.
type pair struct {
	path     string
	was, now *Shape
	parent   *Shape // as it is now
	hashed   bool   // by a list under which records may exist
	stored   bool   // as a part of a request
}

// pairs matches the members under root. It does not look into one that has come,
// gone or changed its type. sameName says which names are one.
func (c *comparison) pairs(root string, sameName func(a, b string) bool) []pair {
	type visit struct {
		was, now *Shape
		hashed   bool
	}
	lists, seen := slices.Concat(append(c.was.history(), c.was.current())...), map[visit]bool{}
	all := []pair{{path: root, was: c.was.Values.At(root), now: c.now.Values.At(root)}}
	for i := 0; i < len(all); i++ {
		p := all[i]
		if p.was == nil || p.now == nil || !c.fits(p) || strings.HasSuffix(p.was.Type, Unknown) || strings.HasSuffix(p.now.Type, Unknown) {
			continue
		}
		v := visit{c.was.object(p.was), c.now.object(p.now), p.hashed && p.was.Mark != Tagged}
		if seen[v] {
			continue
		}
		seen[v] = true
		for _, inner := range match(v.was, v.now, sameName) {
			inner.path, inner.parent = p.path+"."+inner.path, p.now
			inner.stored = root == Request && c.was.Background != ""
			inner.hashed = v.hashed || root == Request && slices.Contains(lists, strings.TrimPrefix(inner.path, Request+"."))
			all = append(all, inner)
		}
	}
	return all
}

// object returns the shape that holds the members of s, or nil if that is lost. After
// a merge, any object on the way there may be like another in its turn.
func (op *Operation) object(s *Shape) *Shape {
	const maxSteps = 1000 // ends a circle
	var path []string
	for range maxSteps {
		switch {
		case s == nil, s.Like == "" && len(path) == 0:
			return s
		case s.Like != "":
			s, path = &op.Values, append(strings.Split(s.Like, "."), path...)
		default:
			s, path = s.Members[path[0]], path[1:]
		}
	}
	return nil
}

func match(was, now *Shape, sameName func(a, b string) bool) []pair {
	var all []pair
	added := slices.DeleteFunc(now.names(), func(name string) bool { return was.Members[name] != nil })
	for _, name := range was.names() {
		p := pair{path: name, was: was.Members[name], now: now.Members[name]}
		if i := slices.IndexFunc(added, func(other string) bool { return sameName(name, other) }); p.now == nil && i >= 0 {
			p.now, added = now.Members[added[i]], slices.Delete(added, i, i+1)
		}
		all = append(all, p)
	}
	for _, name := range added {
		all = append(all, pair{path: name, now: now.Members[name]})
	}
	return all
}

var (
	typeParts = regexp.MustCompile(`^((?:\*|\[\d*\]|map\[[^\]]*\])*)(.*)$`)
	integer   = regexp.MustCompile(`^(u?)int(\d+)$`)
	typeName  = regexp.MustCompile(`[\pL\pN_]+\.[\pL\pN_]+`)
)

// fits also takes a type that has moved, and left an alias under its old name.
func (c *comparison) fits(p pair) bool {
	if p.fits() {
		return true
	}
	was, now := *p.was, *p.now
	was.Type, now.Type = typeName.ReplaceAllStringFunc(was.Type, c.unalias), typeName.ReplaceAllStringFunc(now.Type, c.unalias)
	p.was, p.now = &was, &now
	return p.fits()
}

// fits reports whether the new type reads every value of the old, and encodes it
// alike if it is hashed or stored.
func (p pair) fits() bool {
	was, now := typeParts.FindStringSubmatch(p.was.Type), typeParts.FindStringSubmatch(p.now.Type)
	hashed := p.hashed && p.was.Mark != Tagged
	gainsPointer := strings.ReplaceAll(was[1], "*", "") == strings.ReplaceAll(now[1], "*", "") && len(now[1]) > len(was[1])
	switch from, to := integer.FindStringSubmatch(was[2]), integer.FindStringSubmatch(now[2]); {
	case p.was.isUnknown() || p.now.isUnknown():
		return true
	case was[1] != now[1] && (hashed || p.stored || !gainsPointer):
		return false
	case from != nil && to != nil:
		fromBits, _ := strconv.Atoi(from[2])
		toBits, _ := strconv.Atoi(to[2])
		return from[1] == to[1] && toBits >= fromBits || to[1] == "" && toBits > fromBits
	}
	return was[2] == now[2] || !hashed && was[2] == "float32" && now[2] == "float64"
}

func (p pair) retyped() string { return changed("the type of "+p.path, p.was.Type, p.now.Type) }

const (
	stranded   = "a retry of an earlier request would get 503 until its record expires"
	addInstead = "keep it as it was, and add a new member beside it"
)

func (c *comparison) request() {
	for _, p := range c.pairs(Request, func(string, string) bool { return false }) {
		source, _, bound := strings.Cut(lastName(p.path), ":")
		switch {
		case p.was == nil && p.now.Unmentioned:
			c.unmentioned(p)
		case p.was == nil && source == "path" && bound:
			c.at(p.now.Pos, p.path+" is new", stranded, "keep the route as it was"+newMethod)
		case p.was == nil:
		case p.now == nil && bound && !p.hashed && !p.stored: // neither a record nor the decoder minds
		case p.now == nil:
			c.at(p.parent.Pos, p.path+" was renamed or removed", stranded,
				"keep the member until no client sends it; to rename only the Go field, keep the old name in its tag")
		case !c.fits(p):
			c.at(p.now.Pos, p.retyped(), stranded, addInstead)
		case p.hashed && (p.was.Mark == Tagged) != (p.now.Mark == Tagged):
			c.at(p.now.Pos, p.path+` gained or lost the tag idempotent:"-"`, stranded, "keep the tag as it was, and name the nested fields that count in hash=")
		case p.stored, p.hashed && p.was.Mark != Tagged, strings.Contains(c.was.Scope+","+c.was.Key+",", ":"+strings.TrimPrefix(p.path, Request+".")+","):
			c.meanings(p)
		}
	}
}

func (c *comparison) unmentioned(p pair) {
	field := p.now.Field
	leaveOut := "or -" + field + " to leave it out"
	if strings.Contains(field, ".") {
		leaveOut = `or tag it idempotent:"-" to leave it out`
	}
	c.option("hash", "the request has a new field, "+field+", that hash= does not mention",
		"a request that differs only in "+field+" would get the answer to another", "add "+field+" to hash=, "+leaveOut)
}

// stored compares a value that records hold. encoding/json reads a member whatever
// the case of its name.
func (c *comparison) stored(root string) {
	all := c.pairs(root, strings.EqualFold)
	for _, p := range all {
		// The method acts on what a step or a ref holds, while a result only goes to the client.
		if p.was == nil && root != Result && p.parent != nil && !p.now.Optional && !p.now.Foreign && !slices.ContainsFunc(all, p.replaces) {
			c.at(p.now.Pos, p.path+" is new", "a record that is already stored lacks it, and the code would take that for its zero value",
				"make it a pointer, or optional in the .proto file, and handle nil")
		}
		if earlier, ok := c.was.Dropped[p.path]; ok && p.was == nil {
			p.was = &Shape{Type: earlier} // it has come back, and records may have it still
		}
		switch {
		case p.was == nil:
		case p.now == nil:
			c.removed(p, all)
		case !c.fits(p):
			c.at(p.now.Pos, p.retyped(), "a retry could fail to read what is stored, or read it wrongly", addInstead)
		default:
			c.meanings(p)
		}
	}
}

// replaces reports whether p is new, and looks like the removed member gone renamed or moved.
func (p pair) replaces(gone pair) bool {
	return p.was == nil && gone.now == nil && (p.parent == gone.parent || lastName(p.path) == lastName(gone.path))
}

// removed takes a member for renamed if its object has gained one, and for moved if
// another object has gained one of its name. Only one that is neither counts as dropped,
// so that even an accepted rename is an error at run time, and not an empty value.
func (c *comparison) removed(p pair, all []pair) {
	for _, added := range all {
		if added.replaces(p) {
			c.at(added.now.Pos, fmt.Sprintf("%s is gone and %s is new, as in a rename", p.path, added.path),
				"a retry would get 503, since its record has no "+added.path,
				fmt.Sprintf("keep the name with the tag json:%q, or in the .proto file; if the two are unrelated, make one change and generate, then the other", unescape(lastName(p.path))))
			return
		}
	}
	c.now.Dropped[p.path] = p.was.Type
}
