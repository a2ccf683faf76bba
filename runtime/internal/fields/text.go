package fields

import (
	"encoding"
	"fmt"
	"reflect"
	"strconv"
)

// A Text reads one field of a struct as a string. A field that was left at its
// zero value reads as "".
type Text func(root reflect.Value) (string, error)

// TextOf returns the reader for the field of t at path.
func TextOf(t reflect.Type, path string) (Text, error) {
	f, err := Find(t, path)
	if err != nil {
		return nil, err
	}
	format := Formatter(Deref(f.Type))
	if format == nil {
		return nil, fmt.Errorf("%s is a %s; use a string, an integer or an encoding.TextMarshaler", path, f.Type)
	}
	return func(root reflect.Value) (string, error) {
		v, ok := f.Get(root)
		if v = follow(v); !ok || !v.IsValid() || v.IsZero() {
			return "", nil
		}
		return format(v)
	}, nil
}

// Formatter returns what writes a t as text, or nil unless that is a string, an integer
// or an [encoding.TextMarshaler].
func Formatter(t reflect.Type) Text {
	zero := reflect.Zero(t)
	switch {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return func(v reflect.Value) (string, error) {
			m, _ := reflect.TypeAssert[encoding.TextMarshaler](Addr(v))
			text, err := m.MarshalText()
			return string(text), err
		}
	case t.Kind() == reflect.String:
		return func(v reflect.Value) (string, error) { return v.String(), nil }
	case zero.CanInt():
		return func(v reflect.Value) (string, error) { return strconv.FormatInt(v.Int(), 10), nil }
	case zero.CanUint():
		return func(v reflect.Value) (string, error) { return strconv.FormatUint(v.Uint(), 10), nil }
	}
	return nil
}
