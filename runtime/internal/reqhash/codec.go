package reqhash

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/idemgen/idemgen/internal/typerule"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// A codec appends the encoding of v, and reports whether v is its type's zero
// value. A struct leaves such members out, which is why adding a field to a
// request changes no stored hash.
type codec func(s *state, v reflect.Value) (zero bool)

// A compiler builds codecs, each type once so that recursive types end. A failure
// spoils it, so a type that may fail is tried on a clone.
type compiler map[reflect.Type]*codec

func (c compiler) compile(t reflect.Type) (_ codec, err error) {
	if pending, ok := c[t]; ok {
		return func(s *state, v reflect.Value) bool { return (*pending)(s, v) }, nil
	}
	var built codec
	c[t] = &built
	if built, err = c.plain(t); fields.IsMessage(t) {
		built = message(t, built)
	}
	return built, err
}

// plain returns the codec that goes by a type's Go value.
func (c compiler) plain(t reflect.Type) (codec, error) {
	switch {
	case t == reflect.TypeFor[json.RawMessage]():
		return rawJSON, nil
	case t == reflect.TypeFor[time.Time]():
		return instant, nil
	case t.Kind() == reflect.Interface:
		return nilable(dynamic), nil
	case isCode(t) && fields.Marshals(t):
		return nil, fmt.Errorf(`the value of a %s cannot be read, and its marshaller may hide it; keep the value in a field, or tag this one idempotent:"-"`, t)
	case fields.Marshals(t) && embedsMarshaller(t):
		return c.marshalledAndMembers(t), nil
	case fields.Marshals(t):
		return newMarshaller(t).codec(), nil
	case scalar(t) != nil:
		return scalar(t), nil
	case t.Kind() == reflect.Struct && !typerule.IsOpaque(fields.Type{Type: t}):
		return c.structure(t)
	case t.Kind() == reflect.Map:
		elem, elemErr := c.compile(t.Elem())
		key, keyErr := c.compile(t.Key())
		return container(t, key, elem), cmp.Or(elemErr, keyErr)
	case fields.Elem(t) != nil:
		elem, err := c.compile(t.Elem())
		return container(t, nil, elem), err
	}
	return nil, unreadable(t)
}

// scalar returns nil for a type that is not a bool, a string or a real number.
func scalar(t reflect.Type) codec {
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return func(s *state, v reflect.Value) bool { s.boolean(v.Bool()); return !v.Bool() }
	case kind == reflect.String:
		return func(s *state, v reflect.Value) bool { s.text(tagString, v.String()); return v.Len() == 0 }
	case reflect.Int <= kind && kind <= reflect.Int64:
		return signed
	case reflect.Uint <= kind && kind <= reflect.Uint64:
		return func(s *state, v reflect.Value) bool { s.number(tagInt, v.Uint()); return v.Uint() == 0 }
	case kind == reflect.Float32, kind == reflect.Float64:
		return float
	}
	return nil
}

// instant encodes a time.Time as its JSON.
func instant(s *state, v reflect.Value) bool {
	t, _ := reflect.TypeAssert[time.Time](v)
	var room [len(time.RFC3339Nano) + 2]byte
	text, err := s.normal(t).AppendText(append(room[:0], '"'))
	s.fail(err)
	s.bytes(tagMarshaled, append(text, '"'))
	return string(text) == `"0001-01-01T00:00:00Z`
}

// normal makes one time of an instant, in whatever zone it is given.
func (s *state) normal(t time.Time) time.Time {
	if !t.IsZero() {
		s.times++
	}
	switch _, offset := t.Zone(); {
	case s.mode == Timeless:
		return time.Time{}
	case s.mode != Legacy && offset != 0:
		s.diverged = true
		return t.UTC()
	}
	return t
}

func signed(s *state, v reflect.Value) bool {
	if n := v.Int(); n < 0 {
		s.number(tagNegative, uint64(-n))
	} else {
		s.number(tagInt, uint64(n))
	}
	return v.Int() == 0
}

func float(s *state, v reflect.Value) bool {
	f := v.Float()
	if f == 0 {
		f = 0 // drops the sign of -0
	}
	s.number(tagFloat, math.Float64bits(f))
	return f == 0
}

// container returns the codec for an array, a pointer, a map or a slice, given those for its parts.
func container(t reflect.Type, key, elem codec) codec {
	switch {
	case t.Kind() == reflect.Array:
		return list(elem)
	case t.Kind() == reflect.Pointer:
		return nilable(func(s *state, v reflect.Value) bool { s.tag(tagPointer); return elem(s, v.Elem()) })
	case t.Kind() == reflect.Map:
		return nilable(sortedMap(key, elem))
	case t.Elem() == reflect.TypeFor[byte]():
		return nilable(func(s *state, v reflect.Value) bool { s.bytes(tagBytes, v.Bytes()); return false })
	}
	return nilable(list(elem))
}

// nilable makes nil the only zero value: a method can tell an empty slice, or
// a pointer to zero, from a missing one, so the hash must too.
func nilable(content codec) codec {
	return func(s *state, v reflect.Value) bool {
		if v.IsNil() {
			s.tag(tagNil)
			return true
		}
		if s.enter() {
			content(s, v)
			s.leave()
		}
		return false
	}
}

func list(elem codec) codec {
	return func(s *state, v reflect.Value) bool {
		s.count(tagList, v.Len())
		zero := true
		for i := range v.Len() {
			zero = elem(s, v.Index(i)) && zero
		}
		return zero
	}
}

func sortedMap(key, elem codec) codec {
	type entry struct {
		key   []byte
		value reflect.Value
	}
	return func(s *state, v reflect.Value) bool {
		keys := s.inner()
		keys.checksText = s.checksText
		entries := make([]entry, 0, v.Len())
		for k, value := range v.Seq2() {
			start := len(keys.buf)
			key(&keys, k)
			entries = append(entries, entry{keys.buf[start:], value})
		}
		s.fail(keys.err)
		s.diverged, s.times = s.diverged || keys.diverged, s.times+keys.times
		s.beyondJSON = s.beyondJSON || keys.beyondJSON
		slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(a.key, b.key) })
		s.count(tagMap, len(entries))
		for _, e := range entries {
			s.buf = append(s.buf, e.key...)
			elem(s, e.value)
		}
		return false
	}
}
