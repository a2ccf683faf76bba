package payload

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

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

var layouts sync.Map

func layoutOf(t reflect.Type) *layout {
	found, ok := layouts.Load(t)
	if !ok {
		found, _ = layouts.LoadOrStore(t, newLayout(t, false))
	}
	l, _ := found.(*layout)
	return l
}

// newLayout prefers a type's fields to its marshallers, which may mask or round them.
func newLayout(t reflect.Type, request bool) *layout {
	switch {
	case fields.IsMessage(t):
		return &layout{isMessage: true}
	case isTime(t):
		return &layout{isTime: true}
	case (checked{}).members(t) != nil:
		return &layout{forms: formsOf(t)}
	}
	l := &layout{byName: map[string]int{}}
	all := fields.OfValue(t)
	if request {
		all = fields.OfRequest(t)
	}
	for _, p := range fields.RemainderOf(t).Pointers {
		promotes := slices.ContainsFunc(all, func(f fields.Field) bool {
			return len(f.Index) > len(p.Index) && slices.Equal(f.Index[:len(p.Index)], p.Index)
		})
		l.add(member{p, "embedded:" + p.Name, promotes})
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

func isTime(t reflect.Type) bool { return t.ConvertibleTo(reflect.TypeFor[time.Time]()) }

// checked holds the types that a check has reached, so that recursive ones end. The
// generator follows the same rules.
type checked map[reflect.Type]bool

// request allows no marshaller, which would know nothing of the path and the headers.
func (c checked) request(t reflect.Type) error {
	if t.Kind() != reflect.Struct {
		return fmt.Errorf("a %s is not a struct", t)
	} else if fields.IsMessage(t) {
		return c.value(t)
	}
	return c.members(t)
}

func (c checked) members(t reflect.Type) error {
	if hidden := fields.RemainderOf(t).Hidden; hidden != "" {
		return fmt.Errorf("field %s of %s is unexported", hidden, t)
	}
	for _, f := range fields.OfValue(t) {
		if err := c.value(f.Type); err != nil {
			return fmt.Errorf("field %s: %w", f.GoPath, err)
		}
	}
	return nil
}

func (c checked) value(t reflect.Type) error {
	if c[t] {
		return nil
	}
	switch c[t] = true; t.Kind() {
	case reflect.Map:
		return cmp.Or(c.value(t.Key()), c.value(t.Elem()))
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return c.value(t.Elem())
	case reflect.Struct:
		if fields.IsMessage(t) {
			return fields.NeedProtobuf(t)
		} else if isTime(t) || len(formsOf(t)) > 0 {
			return nil
		}
		return c.members(t)
	case reflect.Interface:
		if t.NumMethod() == 0 {
			return nil
		}
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.Uintptr, reflect.UnsafePointer:
	default:
		return nil
	}
	return fmt.Errorf("a %s has no stored form", t)
}
