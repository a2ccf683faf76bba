package codec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/idemgen/idemgen/internal/typerule"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// maxDepth is the deepest that encoding/json reads.
const maxDepth = 10_000

var errTooDeep = errors.New("the value contains itself or is nested too deeply")

// A finding is what encoding/json would get wrong in a value: a protobuf message, or
// a marshaller with a pointer receiver, which it skips in a map or an interface.
type finding struct {
	message reflect.Type
	err     error
}

// dynamic looks at decoded JSON without reflection.
func (f *finding) dynamic(v any, depth int) {
	if depth > maxDepth {
		f.err = errTooDeep
	}
	if f.err != nil {
		return
	}
	switch v := v.(type) {
	case nil, bool, string, float64, int, int64, json.Number:
	case []any:
		for _, item := range v {
			f.dynamic(item, depth+1)
		}
	case map[string]any:
		for _, item := range v {
			f.dynamic(item, depth+1)
		}
	default:
		f.value(reflect.ValueOf(v), depth)
	}
}

func (f *finding) value(v reflect.Value, depth int) {
	if f.err != nil || !v.IsValid() {
		return
	}
	switch t, traits := v.Type(), traitsOf(v.Type()); {
	case !traits.addressed && !traits.dynamic && traits.message == nil:
	case traits.message == t:
		f.message = t
	case traits.marshals && traits.addressed && !v.CanAddr():
		f.err = fmt.Errorf("encoding/json cannot call the marshaller of a %[1]s that a map or an interface holds by value; use a *%[1]s", t)
	case traits.marshals:
	case depth > maxDepth:
		f.err = errTooDeep
	case v.CanInterface() && (t.Kind() == reflect.Interface || t == reflect.TypeFor[map[string]any]() || t == reflect.TypeFor[[]any]()):
		f.dynamic(v.Interface(), depth+1)
	default:
		f.parts(v, depth+1)
	}
}

func (f *finding) parts(v reflect.Value, depth int) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		f.value(v.Elem(), depth)
	case reflect.Struct:
		for _, i := range traitsOf(v.Type()).fields {
			f.value(v.Field(i), depth)
		}
	case reflect.Map:
		for key, item := range v.Seq2() {
			if f.value(item, depth); key.Kind() != reflect.String {
				f.value(key, depth)
			}
		}
	default:
		for i := range v.Len() {
			f.value(v.Index(i), depth)
		}
	}
}

// traits say what the values of a type can hold. Most results have none.
type traits struct {
	addressed bool         // a marshaller with a pointer receiver
	dynamic   bool         // an interface
	message   reflect.Type // a protobuf message; the type itself, if it is one

	marshals bool  // the type itself
	fields   []int // of a struct, which encoding/json looks at
}

var knownTraits fields.Cache[*traits]

func traitsOf(t reflect.Type) *traits { return knownTraits.Get(t, newTraits) }

func newTraits(t reflect.Type) *traits {
	found := &traits{marshals: fields.Marshals(t), fields: visible(t)}
	found.add(t, map[reflect.Type]bool{})
	return found
}

func (all *traits) add(t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] {
		return
	}
	switch seen[t] = true; {
	case fields.IsMessage(t):
		all.message = cmp.Or(all.message, t)
	case t.Kind() == reflect.Interface:
		all.dynamic = true
	case fields.Marshals(t):
		ruled := fields.Type{Type: t}
		all.addressed = all.addressed || !ruled.HasByValue(typerule.Marshaller(ruled))
	case fields.Elem(t) != nil:
		if all.add(t.Elem(), seen); t.Kind() == reflect.Map {
			all.add(t.Key(), seen)
		}
	default:
		for _, i := range visible(t) {
			all.add(t.Field(i).Type, seen)
		}
	}
}

func visible(t reflect.Type) (indexes []int) {
	if t.Kind() == reflect.Struct {
		for _, f := range (fields.Type{Type: t}).Fields() {
			if f.IsMember() || f.Opens() {
				indexes = append(indexes, f.Index[0])
			}
		}
	}
	return indexes
}
