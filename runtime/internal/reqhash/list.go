package reqhash

import (
	"crypto/sha256"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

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

	hashed []bool // for each of the plan's members
	newer  []bool // hashed now, and not in the request at the time
}

func (p *Plan) addList(t reflect.Type, names, current []string) {
	hashed := slices.Compact(slices.Sorted(slices.Values(names)))
	hashed = slices.DeleteFunc(hashed, func(name string) bool { return strings.HasPrefix(name, "-") })
	sum := sha256.Sum256([]byte(strings.Join(hashed, "\x00")))
	l, shape := &List{Contract: Contract{List: [3]byte(sum[:])}}, sha256.New()
	shape.Write(p.prefix)
	for _, m := range p.members {
		name := m.Wire()
		existed := slices.ContainsFunc(names, func(n string) bool {
			n = strings.TrimPrefix(n, "-")
			return n == name || strings.HasPrefix(name, n+".") || strings.HasPrefix(n, name+".")
		})
		l.hashed, l.newer = append(l.hashed, slices.Contains(hashed, name)), append(l.newer, !existed && slices.Contains(current, name))
		if slices.Contains(hashed, name) {
			describe(shape, name, m.Type, map[reflect.Type]bool{})
		}
	}
	if p.whole != nil {
		describe(shape, "", t, map[reflect.Type]bool{})
	}
	l.Contract.Shape = [3]byte(shape.Sum(nil))
	l.Partial = slices.ContainsFunc(fields.OfRequest(t), func(f fields.Field) bool { return !slices.Contains(hashed, f.Wire()) })
	p.lists = append(p.lists, l)
}

// describe writes what of a type could change its encoding. To say too much only
// turns a mismatch with an older record into "cannot tell".
func describe(w io.Writer, name string, t reflect.Type, seen map[reflect.Type]bool) {
	_, _ = fmt.Fprintf(w, "%q %s %t(", name, t.Kind(), fields.Marshals(t))
	switch kind := t.Kind(); {
	case kind == reflect.Struct && (seen[t] || t == reflect.TypeFor[time.Time]()):
	case kind == reflect.Struct:
		seen[t] = true
		all := fields.OfValue(t)
		slices.SortFunc(all, func(a, b fields.Field) int { return strings.Compare(a.Name, b.Name) })
		for _, f := range slices.DeleteFunc(all, func(f fields.Field) bool { return f.Unhashed }) {
			describe(w, f.Name, f.Type, seen)
		}
		for f := range t.Fields() {
			if !f.IsExported() && fields.Marshals(t) {
				describe(w, f.Name, f.Type, seen)
			}
		}
	case !seen[t] && (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map):
		seen[t] = true
		describe(w, "", t.Elem(), seen)
		delete(seen, t)
	}
	_, _ = io.WriteString(w, ")")
}

// Lists returns the current list, and then the earlier ones, newest first.
func (p *Plan) Lists() []*List { return p.lists }

// Current returns the list under which records are made.
func (p *Plan) Current() *List { return p.lists[0] }

// First returns the oldest list.
func (p *Plan) First() *List { return p.lists[len(p.lists)-1] }

// Find returns the newest list of that name, or nil.
func (p *Plan) Find(name [3]byte) *List {
	for _, l := range p.lists {
		if l.Contract.List == name {
			return l
		}
	}
	return nil
}
