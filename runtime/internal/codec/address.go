package codec

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
)

// maxDepth is the deepest that encoding/json reads.
const maxDepth = 10_000

// checkAddresses fails where encoding/json would skip a marshaller with a pointer
// receiver, as it does for a big.Int held by value in a map or an interface.
func checkAddresses(v reflect.Value, depth int) (err error) {
	switch {
	case !v.IsValid() || isSafe(v.Type()):
		return nil
	case marshaller(v.Type()) != nil && !v.CanAddr():
		return fmt.Errorf("encoding/json cannot call the marshaller of a %[1]s that a map or an interface holds by value; use a *%[1]s", v.Type())
	case marshaller(v.Type()) != nil:
		return nil
	case depth > maxDepth:
		return errors.New("the value is nested too deeply")
	}
	visit := func(part reflect.Value) {
		if err == nil {
			err = checkAddresses(part, depth+1)
		}
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		visit(v.Elem())
	case reflect.Struct:
		for f, part := range v.Fields() {
			if isMember(f) {
				visit(part)
			}
		}
	default:
		for key, item := range v.Seq2() {
			if visit(item); v.Kind() == reflect.Map && key.Kind() != reflect.String {
				visit(key)
			}
		}
	}
	return err
}

func isMember(f reflect.StructField) bool {
	return (f.IsExported() || f.Anonymous) && f.Tag.Get("json") != "-"
}

// marshaller returns the interface by which a *t marshals itself, or nil.
func marshaller(t reflect.Type) reflect.Type {
	for _, m := range [...]reflect.Type{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler]()} {
		if t.Implements(m) || reflect.PointerTo(t).Implements(m) {
			return m
		}
	}
	return nil
}

var safeTypes sync.Map

// isSafe reports whether no value of t can hold such a marshaller, as in most results.
func isSafe(t reflect.Type) bool {
	safe, ok := safeTypes.Load(t)
	if !ok {
		safe, _ = safeTypes.LoadOrStore(t, !mayNeedAddress(t, map[reflect.Type]bool{}))
	}
	return safe == true
}

func mayNeedAddress(t reflect.Type, seen map[reflect.Type]bool) bool {
	if m := marshaller(t); m != nil || seen[t] {
		return m != nil && !t.Implements(m)
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return mayNeedAddress(t.Elem(), seen) || t.Kind() == reflect.Map && mayNeedAddress(t.Key(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if isMember(f) && mayNeedAddress(f.Type, seen) {
				return true
			}
		}
	default:
	}
	return t.Kind() == reflect.Interface
}
