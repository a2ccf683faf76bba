package reqhash

import (
	"crypto/sha256"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// A Contract is a short name for what a hash covers. It tells an instance whether
// it can judge a hash that another has made.
type Contract struct {
	List  [3]byte // the fields' names
	Shape [3]byte // their types, and the names of the operation and its scopes
}

// A List is the fields that make two requests the same, now or in the past.
type List struct {
	Contract Contract
	Partial  bool // the request has other fields too

	// The list has a name for hashes that count a null in a json.RawMessage, and one for
	// those that do not. A release that knows only the second cannot misjudge the first.
	exactName, blindName [3]byte

	hashed []bool // for each of the plan's members
	newer  []bool // hashed now, and not in the request at the time
}

func (p *Plan) addList(t reflect.Type, names, current []string) {
	hashed := slices.Compact(slices.Sorted(slices.Values(names)))
	hashed = slices.DeleteFunc(hashed, func(name string) bool { return strings.HasPrefix(name, "-") })
	sum := sha256.Sum256([]byte(strings.Join(hashed, "\x00")))
	l, shape := &List{blindName: [3]byte(sum[:]), exactName: [3]byte(sum[3:])}, sha256.New()
	if l.Contract.List = l.blindName; p.mayHoldRaw {
		l.Contract.List = l.exactName
	}
	shape.Write(p.prefix)
	opaque := slices.ContainsFunc(p.members, func(m member) bool { return m.Hidden && slices.Contains(hashed, m.Wire()) })
	for _, m := range p.members {
		name := m.Wire()
		existed := slices.ContainsFunc(names, func(n string) bool {
			n = strings.TrimPrefix(n, "-")
			return n == name || strings.HasPrefix(name, n+".") || strings.HasPrefix(n, name+".")
		})
		l.hashed, l.newer = append(l.hashed, slices.Contains(hashed, name) || m.Bookkeeping && opaque), append(l.newer, !existed && slices.Contains(current, name))
		if slices.Contains(hashed, name) {
			p.describe(shape, name, m.Type, false, map[shaped]bool{})
		}
	}
	if p.whole != nil {
		p.describe(shape, "", t, false, map[shaped]bool{})
	}
	l.Contract.Shape = [3]byte(shape.Sum(nil))
	l.Partial = slices.ContainsFunc(dataFields(t), func(f fields.Field) bool { return !slices.Contains(hashed, f.Wire()) })
	p.lists = append(p.lists, l)
}

// A shaped is a type, and whether it is inside one with a marshaller, where
// unexported fields count.
type shaped struct {
	t      reflect.Type
	inside bool
}

// describe writes what of a type could change its encoding. To say too much only
// turns a mismatch with an older record into "cannot tell".
func (p *Plan) describe(w io.Writer, name string, t reflect.Type, inside bool, seen map[shaped]bool) {
	_, _ = fmt.Fprintf(w, "%q %s %t(", name, t.Kind(), fields.Marshals(t))
	inside = (inside || fields.Marshals(t)) && !fields.IsMessage(t)
	switch key := (shaped{t, inside}); {
	case seen[key] || isTime(t) || isFaithful(t) || inside && isProcessState(t):
	case t.Kind() == reflect.Struct && inside:
		seen[key] = true
		for _, f := range ownFields(t) {
			p.describe(w, f.Name, f.Type.Type, inside, seen)
		}
	case t.Kind() == reflect.Struct:
		if seen[key] = true; fields.IsMessage(t) && p.protobuf != nil {
			_, _ = fmt.Fprint(w, p.protobuf.Numbers(reflect.New(t).Interface()))
		}
		all := fields.OfValue(t)
		slices.SortFunc(all, func(a, b fields.Field) int { return strings.Compare(a.Name, b.Name) })
		for _, f := range slices.DeleteFunc(all, func(f fields.Field) bool { return f.Unhashed || f.Bookkeeping }) {
			p.describe(w, f.Name, f.Type, inside, seen)
		}
	case fields.Elem(t) != nil:
		seen[key] = true
		p.describe(w, "", t.Elem(), inside, seen)
		delete(seen, key)
	}
	_, _ = io.WriteString(w, ")")
}

// Lists returns the current list, and then the earlier ones, newest first.
func (p *Plan) Lists() []*List { return p.lists }

// Current returns the list under which records are made.
func (p *Plan) Current() *List { return p.lists[0] }

// First returns the oldest list.
func (p *Plan) First() *List { return p.lists[len(p.lists)-1] }

// Find returns the newest list of that name, or nil, and the mode of its hashes.
func (p *Plan) Find(name [3]byte) (*List, Mode) {
	for _, l := range p.lists {
		switch name {
		case l.blindName:
			return l, NullBlind
		case l.exactName:
			return l, Exact
		}
	}
	return nil, Exact
}
