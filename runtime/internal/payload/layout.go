package payload

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/idemgen/idemgen/internal/typerule"
	"github.com/idemgen/idemgen/internal/typerule/storable"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// A layout says how a struct type is stored. At most one of its ways is set.
type layout struct {
	isTime, isMessage bool
	forms             []form
	members           []member
	byName            map[string]int
}

type member struct {
	fields.Field
	name string
	// An embedded pointer is stored only if its promoted fields cannot show that it is set.
	onlyIfEmpty bool
}

var layouts fields.Cache[*layout]

func layoutOf(t reflect.Type) *layout {
	return layouts.Get(t, func(t reflect.Type) *layout { return newLayout(t, false) })
}

// newLayout prefers a type's fields to its marshallers, which may mask or round them.
func newLayout(t reflect.Type, request bool) *layout {
	ruled := fields.Type{Type: t}
	switch {
	case fields.IsMessage(t):
		return &layout{isMessage: true}
	case ruled.IsTime():
		return &layout{isTime: true}
	case storable.Request(ruled) != nil:
		return &layout{forms: formsOf(t)}
	}
	l := &layout{byName: map[string]int{}}
	all := fields.OfValue(t)
	if request {
		all = fields.OfRequest(t)
	}
	for _, p := range storable.Pointers(ruled) {
		pointer := fields.Describe(p, false)
		l.add(member{pointer, "embedded:" + p.Name, slices.ContainsFunc(all, pointer.Holds)})
	}
	slices.SortStableFunc(all, func(a, b fields.Field) int { return cmp.Compare(len(a.Index), len(b.Index)) })
	for _, f := range all {
		l.add(member{Field: f, name: f.Wire()})
	}
	return l
}

func (l *layout) add(m member) {
	if _, shadowed := l.byName[m.name]; shadowed { // a direct call can still set it
		m.name += " " + m.GoPath
	}
	l.byName[m.name], l.members = len(l.members), append(l.members, m)
}

// check fails unless a request of type t can be stored.
func check(t reflect.Type) error {
	if t.Kind() != reflect.Struct {
		return fmt.Errorf("a %s is not a struct", t)
	}
	faults := storable.Request(fields.Type{Type: t})
	if len(faults) == 0 {
		return nil
	} else if f := faults[0]; f.Hidden != nil {
		return fmt.Errorf("field %s of %s is unexported", typerule.Path(*f.Hidden), f.Type)
	}
	return fmt.Errorf("field %s: a %s has no stored form", typerule.Path(faults[0].Path...), faults[0].Type)
}
