// Package jsonvalue is encoding/json without its silent losses.
package jsonvalue

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
)

// Unmarshal is [json.Unmarshal], except that a number in an interface stays exact.
func Unmarshal(data []byte, v any) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	if err := d.Decode(v); err != nil {
		return err
	}
	if len(bytes.TrimSpace(data[d.InputOffset():])) > 0 {
		return errors.New("there is more data after the JSON value")
	}
	return nil
}

// Marshal is [json.Marshal], except that it fails where that would skip a
// marshaller with a pointer receiver, as it does for a big.Int held by value in
// a map or an interface.
func Marshal(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err == nil {
		err = check(reflect.ValueOf(v), 0)
	}
	if err != nil {
		return nil, err
	}
	return data, nil
}

// maxDepth is the deepest that encoding/json reads.
const maxDepth = 10_000

func check(v reflect.Value, depth int) (err error) {
	if !v.IsValid() {
		return nil
	}
	switch s := shapeOf(v.Type()); {
	case s.needsAddress && !v.CanAddr():
		return fmt.Errorf("encoding/json cannot call the marshaller of a %[1]s that a map or an interface holds by value; use a *%[1]s", v.Type())
	case s.marshals, s.plain:
		return nil
	case depth > maxDepth:
		return errors.New("the value is nested too deeply")
	}
	eachPart(v, func(part reflect.Value) {
		if err == nil {
			err = check(part, depth+1)
		}
	})
	return err
}

func eachPart(v reflect.Value, visit func(reflect.Value)) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		visit(v.Elem())
	case reflect.Struct:
		for _, i := range shapeOf(v.Type()).members {
			visit(v.Field(i))
		}
	case reflect.Map, reflect.Slice, reflect.Array:
		for key, item := range v.Seq2() {
			if visit(item); v.Kind() == reflect.Map && key.Kind() != reflect.String {
				visit(key)
			}
		}
	default:
	}
}

// A shape is what [check] needs to know of a type.
type shape struct {
	marshals     bool
	needsAddress bool  // to marshal
	plain        bool  // it is a scalar or a list of them, with no marshaller
	members      []int // of a struct: the fields that encoding/json looks at
}

var shapes sync.Map

func shapeOf(t reflect.Type) *shape {
	known, ok := shapes.Load(t)
	if !ok {
		known, _ = shapes.LoadOrStore(t, newShape(t))
	}
	s, _ := known.(*shape)
	return s
}

func newShape(t reflect.Type) *shape {
	for _, marshaler := range []reflect.Type{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler]()} {
		if byValue := t.Implements(marshaler); byValue || reflect.PointerTo(t).Implements(marshaler) {
			return &shape{marshals: true, needsAddress: !byValue}
		}
	}
	s := &shape{plain: isScalar(t)}
	switch t.Kind() {
	case reflect.Slice, reflect.Array:
		s.plain = isScalar(t.Elem()) && shapeOf(t.Elem()).plain
	case reflect.Struct:
		for f := range t.Fields() {
			if (f.IsExported() || f.Anonymous) && f.Tag.Get("json") != "-" {
				s.members = append(s.members, f.Index[0])
			}
		}
	default:
	}
	return s
}

func isScalar(t reflect.Type) bool { return t.Kind() <= reflect.Float64 || t.Kind() == reflect.String }
