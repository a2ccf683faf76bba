// Package storable has the rules for a request that is stored, and must come back
// exactly. Only a service that stores or copies requests links it.
package storable

import (
	"reflect"
	"slices"

	"github.com/idemgen/idemgen/internal/typerule"
)

// A Type can also tell a time.
type Type[T typerule.Type[T]] interface {
	typerule.Type[T]
	// IsTime reports whether a struct is a time.Time, or is defined as one.
	IsTime() bool
}

// A Fault is a part of a request that cannot be stored.
type Fault[T Type[T]] struct {
	Path   []typerule.Field[T] // from the type that was checked
	Type   T
	Hidden *typerule.Field[T] // the field of Type that cannot be set; nil if Type has no stored form at all
}

// Request checks the struct t as a whole request. A marshaller does not help it, since
// that would know nothing of the path and the headers.
func Request[T Type[T]](t T) []Fault[T] {
	w := walk[T]{seen: map[T]bool{}}
	if !typerule.IsStorableMessage(t) {
		w.members(t, nil)
	}
	return w.faults
}

// Value checks t as a part of a request.
func Value[T Type[T]](t T) []Fault[T] {
	w := walk[T]{seen: map[T]bool{}}
	w.value(t, nil)
	return w.faults
}

type walk[T Type[T]] struct {
	seen   map[T]bool
	faults []Fault[T]
}

func (w *walk[T]) value(t T, path []typerule.Field[T]) {
	switch kind := t.Kind(); {
	case typerule.IsScalar(t) && kind != reflect.Uintptr, kind == reflect.Interface && t.IsEmpty(), w.seen[t]:
	case typerule.HasElem(t):
		if w.seen[t] = true; kind == reflect.Map {
			w.value(t.Key(), path)
		}
		w.value(t.Elem(), path)
	case kind != reflect.Struct:
		w.faults = append(w.faults, Fault[T]{Path: path, Type: t})
	case !t.IsTime() && !typerule.IsStorableMessage(t) && !storesItself(t):
		w.seen[t] = true
		w.members(t, path)
	}
}

func (w *walk[T]) members(t T, path []typerule.Field[T]) {
	if hidden := Hidden(t); hidden != nil {
		w.faults = append(w.faults, Fault[T]{path, t, hidden})
	}
	for _, f := range typerule.Flatten(t) {
		if f.IsReadable() {
			w.value(f.Type, append(slices.Clip(path), f))
		}
	}
}

// Hidden returns a field of the struct t that holds data and cannot be set, or nil.
func Hidden[T Type[T]](t T) *typerule.Field[T] {
	for _, f := range typerule.Expand(t, opens) {
		if !opens(f) && !f.Exported && f.Name != "_" && f.TakesRoom() {
			return &f
		}
	}
	return nil
}

// Pointers returns the embedded pointers that the fields of the struct t are promoted through.
func Pointers[T Type[T]](t T) []typerule.Field[T] {
	return slices.DeleteFunc(typerule.Expand(t, opens), func(f typerule.Field[T]) bool { return !opens(f) || f.Type.Kind() != reflect.Pointer })
}

// opens reports whether f is an embedded struct whose fields can be set one by one.
func opens[T Type[T]](f typerule.Field[T]) bool {
	return f.Promotes() && (f.Exported || f.Type.Kind() != reflect.Pointer)
}

func storesItself[T Type[T]](t T) bool {
	return t.Has(typerule.MarshalBinary) && t.Has(typerule.UnmarshalBinary) || t.Has(typerule.GobEncode) && t.Has(typerule.GobDecode) ||
		t.Has(typerule.MarshalText) && t.Has(typerule.UnmarshalText) || t.Has(typerule.MarshalJSON) && t.Has(typerule.UnmarshalJSON)
}
