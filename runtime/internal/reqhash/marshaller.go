package reqhash

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/idemgen/idemgen/internal/contract"
	jsoncodec "github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

func isFaithful(t reflect.Type) bool { return contract.IsFaithful(t.PkgPath(), t.Name()) }

// A marshaller encodes a type that has its own JSON or text form. That form stands
// for a value only where it is proved to carry it: it may mask a card number, or
// write "not given" and 0 alike.
type marshaller struct {
	t       reflect.Type
	zero    []byte          // the zero value's form; nil if it has none
	compare *reflect.Method // the type's Equal or Cmp
}

func newMarshaller(t reflect.Type) *marshaller {
	m := &marshaller{t: t, compare: comparison(t)}
	var zero state
	attempt(func() bool { return zero.marshal(reflect.Zero(t)) != nil }) // not every zero value can be marshalled
	m.zero = zero.buf
	return m
}

// attempt calls the user's methods on values that they may not expect.
func attempt(fn func() bool) (ok bool) {
	defer func() { _ = recover() }()
	return fn()
}

func (s *state) marshal(v reflect.Value) []byte {
	text, err := json.Marshal(fields.Addr(v).Interface())
	switch {
	case err != nil:
		s.fail(err)
	case text[0] == '"':
		s.bytes(tagMarshaled, text)
	default:
		s.document(text)
	}
	return text
}

// form appends the marshalled form, and reports whether it is the zero value's.
func (m *marshaller) form(s *state, v reflect.Value) (text []byte, zero bool) {
	if m.zero == nil && v.IsZero() {
		s.tag(tagNil)
		return nil, true
	}
	start := len(s.buf)
	text = s.marshal(v)
	return text, bytes.Equal(s.buf[start:], m.zero)
}

func (m *marshaller) codec() codec {
	switch {
	case isFaithful(m.t):
		return func(s *state, v reflect.Value) bool { _, zero := m.form(s, v); return zero }
	case scalar(m.t) != nil:
		return remembered(m.encode)
	}
	return m.encode
}

func (m *marshaller) encode(s *state, v reflect.Value) bool {
	start := len(s.buf)
	text, zero := m.form(s, v)
	if m.formSuffices(s.mode) || s.err != nil || zero && v.IsZero() {
		return zero
	}
	// A form with a time in it has that time's zone, and one of a map may have its order.
	if r := read(s, v, nil); r.times == 0 && !r.unordered && m.carries(text, zero, v, r) {
		return zero
	}
	m.replace(s, start, v, text, nil)
	return v.IsZero()
}

// formSuffices reports whether the form stands for the value without proof.
func (m *marshaller) formSuffices(mode Mode) bool {
	return mode == Legacy || mode == Downstream && fields.IsMessage(m.t)
}

// A memo is the encoding of one value of a scalar type.
type memo struct {
	value reflect.Value
	bytes []byte
	zero  bool
}

const maxMemos = 16

// remembered proves each value of an enumeration once in a request, however long its lists.
func remembered(encode codec) codec {
	return func(s *state, v reflect.Value) bool {
		for _, m := range s.memos {
			if m.value.Equal(v) {
				s.buf = append(s.buf, m.bytes...)
				return m.zero
			}
		}
		start := len(s.buf)
		zero := encode(s, v)
		if len(s.memos) < maxMemos && !v.CanFloat() {
			s.memos = append(s.memos, memo{v, slices.Clone(s.buf[start:]), zero})
		}
		return zero
	}
}

// hiddenState is the codec for what a request holds beside its fields.
func (m *marshaller) hiddenState(s *state, v reflect.Value) bool {
	start := len(s.buf)
	if text, _ := m.form(s, v); !m.formSuffices(s.mode) && s.err == nil {
		var skip paths
		for _, f := range fields.OfRequest(m.t) {
			skip = append(skip, f.Index)
		}
		m.replace(s, start, v, text, skip)
	}
	return false
}

// replace puts the structure of v in place of its form, which starts at start. The
// form stays if the structure leaves out something that may be data.
func (m *marshaller) replace(s *state, start int, v reflect.Value, text []byte, skip paths) {
	// What differs between two readings of one text, such as the time of reading, is not data.
	var volatile paths
	if a, b := m.parse(s, text), m.parse(s, text); a.IsValid() && b.IsValid() {
		volatile = (&state{protobuf: s.protobuf}).differences(a, b, nil)
	}
	r := read(s, v, append(skip, volatile...))
	if !r.incomplete && volatile == nil {
		s.buf = s.buf[:start]
	}
	s.buf = slices.Insert(s.buf, start, tagStructure)
	s.bytes(tagStructure, r.buf)
	s.diverged, s.times = true, s.times+r.times
	s.fail(r.err)
}

// parse returns the value that text stands for, or an invalid one.
func (m *marshaller) parse(s *state, text []byte) reflect.Value {
	p := reflect.New(m.t)
	if !attempt(func() bool { return jsoncodec.Codec{Protobuf: s.protobuf}.Unmarshal(text, p.Interface(), 0) == nil }) {
		return reflect.Value{}
	}
	return p.Elem()
}

// carries reports whether text stands for v, which r has read, and always will.
func (m *marshaller) carries(text []byte, zero bool, v reflect.Value, r *reading) bool {
	other := reflect.New(m.t).Elem()
	if !zero {
		other = m.parse(&r.state, text)
	}
	return other.IsValid() && r.err == nil && attempt(func() bool {
		// This also fills the caches that marshalling has filled in v.
		if again, _ := json.Marshal(other.Addr().Interface()); !zero && !bytes.Equal(again, text) {
			return false
		}
		if m.compare == nil {
			return bytes.Equal(r.buf, read(&r.state, other, nil).buf)
		}
		if m.compare.Type.In(1) != m.t {
			other = other.Addr()
		}
		result := m.compare.Func.Call([]reflect.Value{fields.Addr(v), other})[0]
		return result.IsZero() == result.CanInt()
	})
}

// comparison finds Equal(T) bool or Cmp(T) int, which may also take a *T.
func comparison(t reflect.Type) *reflect.Method {
	p := reflect.PointerTo(t)
	fits := func(m reflect.Method, result reflect.Kind) bool {
		return m.Type.NumIn() == 2 && (m.Type.In(1) == t || m.Type.In(1) == p) && m.Type.NumOut() == 1 && m.Type.Out(0).Kind() == result
	}
	// The names are constants, or the linker would keep every method of the program.
	if m, ok := p.MethodByName("Equal"); ok && fits(m, reflect.Bool) {
		return &m
	}
	if m, ok := p.MethodByName("Cmp"); ok && fits(m, reflect.Int) {
		return &m
	}
	return nil
}
