package payload

import (
	"encoding/binary"
	"math"
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/fields"
)

type encoder struct {
	walk
	buf []byte
}

func (e *encoder) tag(t byte) { e.buf = append(e.buf, t) }

func (e *encoder) number(tag byte, n uint64) { e.buf = binary.AppendUvarint(append(e.buf, tag), n) }

func (e *encoder) text(tag byte, s string) {
	e.number(tag, uint64(len(s)))
	e.buf = append(e.buf, s...)
}

func (e *encoder) bytes(tag byte, b []byte) {
	e.number(tag, uint64(len(b)))
	e.buf = append(e.buf, b...)
}

// value writes tagZero for a zero value, and for no other.
func (e *encoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		e.structure(v, layoutOf(v.Type()))
	case kind == reflect.Array:
		e.array(v)
	case v.CanFloat() && math.Float64bits(v.Float()) != 0: // IsZero would take -0 too
		e.buf = binary.BigEndian.AppendUint64(append(e.buf, tagFloat), math.Float64bits(v.Float()))
	case v.IsZero():
		e.tag(tagZero)
	case kind == reflect.String:
		e.text(tagString, v.String())
	case kind == reflect.Bool:
		e.tag(tagTrue)
	case v.CanUint():
		e.number(tagInt, v.Uint())
	case v.CanInt() && v.Int() < 0:
		e.number(tagNegative, uint64(-v.Int()))
	case v.CanInt():
		e.number(tagInt, uint64(v.Int()))
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		e.bytes(tagBytes, v.Bytes())
	default:
		e.reference(v)
	}
}

// reference writes a pointer, an any, a slice or a map that is not nil.
func (e *encoder) reference(v reflect.Value) {
	defer e.leave()
	switch kind := v.Kind(); {
	case !e.enter():
	case kind == reflect.Pointer:
		e.tag(tagPointer)
		e.value(v.Elem())
	case kind == reflect.Interface:
		e.tag(tagDynamic)
		if e.dynamicType(v.Elem().Type()); e.err == nil {
			e.value(v.Elem())
		}
	case kind == reflect.Slice:
		e.list(v)
	default:
		e.number(tagMap, uint64(v.Len()))
		key, item := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		for entries := v.MapRange(); entries.Next(); {
			key.SetIterKey(entries)
			item.SetIterValue(entries)
			e.value(key)
			e.value(item)
		}
	}
}

func (e *encoder) list(v reflect.Value) (allZero bool) {
	e.number(tagList, uint64(v.Len()))
	start := len(e.buf)
	allZero = true
	for i := 0; i < v.Len() && e.err == nil; i++ {
		e.value(v.Index(i))
		allZero = allZero && e.err == nil && e.buf[start+i] == tagZero
	}
	return allZero
}

func (e *encoder) array(v reflect.Value) {
	if start := len(e.buf); e.list(v) {
		e.buf = append(e.buf[:start], tagZero)
	}
}

func (e *encoder) structure(v reflect.Value, l *layout) {
	switch {
	case l.byName != nil:
		e.members(v, l.members)
	case v.IsZero():
		e.tag(tagZero)
	case l.isTime:
		e.time(v)
	case l.isMessage:
		data, err := e.messages.Marshal(fields.Addr(v).Interface())
		e.fail(err)
		e.bytes(tagMessage, data)
	default:
		e.marshalled(v, l.forms)
	}
}

// members leaves out those that are zero, so that a later version may drop them.
func (e *encoder) members(v reflect.Value, members []member) {
	if e.err != nil {
		return
	}
	start := len(e.buf)
	e.tag(tagStruct)
	for i := range members {
		m, before := &members[i], len(e.buf)
		field, ok := m.Get(v)
		if !ok || m.onlyIfEmpty && !field.IsNil() && !field.Elem().IsZero() {
			continue
		}
		e.text(tagMember, m.name)
		at := len(e.buf)
		if e.value(field); e.failedIn(m.name) {
			return
		} else if e.buf[at] == tagZero {
			e.buf = e.buf[:before]
		}
	}
	if len(e.buf) == start+1 {
		e.buf[start] = tagZero
	} else {
		e.tag(tagEnd)
	}
}
