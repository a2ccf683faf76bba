package fields

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
)

// Members returns the members of a struct's JSON object, as encoding/json sees them.
// The Index of each starts at t.
func Members(t reflect.Type) []reflect.StructField {
	all := membersUnder(nil, []reflect.Type{t})
	return slices.DeleteFunc(slices.Clone(all), func(m reflect.StructField) bool {
		return slices.ContainsFunc(all, func(rival reflect.StructField) bool {
			return !slices.Equal(rival.Index, m.Index) && Rules(rival).Hides(len(rival.Index), Rules(m), len(m.Index))
		})
	})
}

func membersUnder(index []int, enclosing []reflect.Type) (all []reflect.StructField) {
	for sf := range enclosing[len(enclosing)-1].Fields() {
		switch sf.Index = slices.Concat(index, sf.Index); {
		case Rules(sf).IsMember():
			all = append(all, sf)
		case Rules(sf).Opens() && !slices.Contains(enclosing, Deref(sf.Type)):
			all = append(all, membersUnder(sf.Index, append(enclosing, Deref(sf.Type)))...)
		}
	}
	return all
}

// Unmarshals reports whether a pointer to t reads its own JSON or text form.
func Unmarshals(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Unmarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// IsOpaque reports whether t is a struct whose whole content is out of reach. An
// empty protobuf message only looks that way.
func IsOpaque(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !HasProtoReflect(t) && HasUnexported(t) && len(OfValue(t)) == 0
}

// HasUnexported reports whether the struct t has an unexported field that takes room.
func HasUnexported(t reflect.Type) bool {
	for f := range t.Fields() {
		if !f.IsExported() && f.Type.Size() > 0 {
			return true
		}
	}
	return false
}

// Elem returns what a pointer, slice, array or map holds, or nil.
func Elem(t reflect.Type) reflect.Type {
	if k := t.Kind(); k == reflect.Pointer || k == reflect.Slice || k == reflect.Array || k == reflect.Map {
		return t.Elem()
	}
	return nil
}
