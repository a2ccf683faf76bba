package reqhash

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/idemgen/idemgen/internal/typerule"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// A reading is a value's structure, unexported fields included. It does not depend
// on addresses, on which pointers are shared, or on the state of locks.
type reading struct {
	state
	incomplete bool // it passed over something that may hold data
	unordered  bool // it met a map with several entries
	pointers   map[pointer][sha256.Size]byte
}

type pointer struct {
	address uintptr
	t       reflect.Type
}

// paths lead to fields, through structs and pointers.
type paths [][]int

// under returns the rest of the paths through field i, and whether one ends there.
func (all paths) under(i int) (rest paths, ends bool) {
	for _, p := range all {
		if p[0] == i && len(p) == 1 {
			return nil, true
		} else if p[0] == i {
			rest = append(rest, p[1:])
		}
	}
	return rest, false
}

func read(from *state, v reflect.Value, skip paths) *reading {
	r := &reading{state: from.inner()}
	if r.mode == Downstream { // the first release read no structure, so there is no key to keep
		r.mode = Exact
	}
	r.value(&r.state, v, skip)
	return r
}

func isTime(t reflect.Type) bool { return fields.Type{Type: t}.IsTime() }
func isCode(t reflect.Type) bool { return typerule.IsCode(fields.Type{Type: t}) }

// isProcessState reports whether t belongs to the running program, as a lock does.
func isProcessState(t reflect.Type) bool {
	return t.Kind() != reflect.Struct && isCode(t) || slices.Contains([]string{"sync", "sync/atomic", "reflect", "context", "log", "log/slog"}, t.PkgPath()) && t.Kind() == reflect.Struct
}

func (r *reading) value(s *state, v reflect.Value, skip paths) (zero bool) {
	switch t := v.Type(); {
	case isTime(t):
		return instant(s, v.Convert(reflect.TypeFor[time.Time]()))
	case t == reflect.TypeFor[time.Location]():
		zone, _ := reflect.TypeAssert[*time.Location](fields.Addr(v))
		s.text(tagString, zone.String())
		return false
	case isProcessState(t):
		isLock := t.PkgPath() == "sync" && t.Name() != "Map"
		r.incomplete = r.incomplete || !isLock && (t.Kind() == reflect.Struct || !v.IsZero())
		s.tag(tagNil)
		return true
	case t == reflect.TypeFor[json.RawMessage]() && json.Valid(v.Bytes()):
		s.document(v.Bytes())
		return false
	case t.Kind() == reflect.Struct && !isFaithful(t) && !fields.IsMessage(t):
		return r.structure(s, v, skip)
	case t.Kind() == reflect.Struct || isFaithful(t):
		encode := s.codecOf(t)
		return encode == nil || encode(s, v)
	case v.CanComplex():
		s.number(tagFloat, math.Float64bits(real(v.Complex())))
		s.number(tagFloat, math.Float64bits(imag(v.Complex())))
		return v.IsZero()
	case scalar(t) != nil:
		return scalar(t)(s, v)
	case t.Kind() == reflect.Pointer:
		return nilable(func(s *state, v reflect.Value) bool { r.pointee(s, v, skip); return false })(s, v)
	case t.Kind() == reflect.Interface:
		return nilable(r.dynamic)(s, v)
	}
	r.unordered = r.unordered || v.Kind() == reflect.Map && v.Len() > 1
	return container(v.Type(), r.item, r.item)(s, v)
}

// item is the codec for a part of a container, which no path leads through.
func (r *reading) item(s *state, v reflect.Value) bool { return r.value(s, v, nil) }

func (r *reading) dynamic(s *state, v reflect.Value) bool {
	s.text(tagDynamic, fields.Deref(v.Elem().Type()).Name())
	return r.item(s, v.Elem())
}

// pointee reads each target once, so a cycle ends and a shared part costs nothing more.
func (r *reading) pointee(s *state, v reflect.Value, skip paths) {
	p := pointer{v.Pointer(), v.Type()}
	sum, seen := r.pointers[p]
	if !seen {
		if r.pointers == nil {
			r.pointers = map[pointer][sha256.Size]byte{}
		}
		r.pointers[p] = sum
		start := len(s.buf)
		r.value(s, v.Elem(), skip)
		sum = sha256.Sum256(s.buf[start:])
		s.buf, r.pointers[p] = s.buf[:start], sum
	}
	s.bytes(tagPointer, sum[:])
}

// ownFields lists the fields that a reading covers, by their JSON names.
func ownFields(t reflect.Type) []fields.Member {
	all := slices.DeleteFunc(fields.Type{Type: t}.Fields(), func(f fields.Member) bool { return f.Name == "_" || f.Unhashed() })
	for i, f := range all {
		all[i].Name = f.MemberName()
	}
	slices.SortStableFunc(all, func(a, b fields.Member) int { return strings.Compare(a.Name, b.Name) })
	return all
}

func (r *reading) structure(s *state, v reflect.Value, skip paths) bool {
	v = fields.Addr(v).Elem()
	s.tag(tagStruct)
	empty, previous := len(s.buf), ""
	for _, f := range ownFields(v.Type()) {
		start, twin := len(s.buf), f.Name == previous // two of one name must keep their places
		s.text(tagMember, f.Name)
		if rest, ends := skip.under(f.Index[0]); ends || r.value(s, fields.Open(v, f.Index[0]), rest) {
			s.buf = s.buf[:start]
		} else if twin {
			s.count(tagMember, f.Index[0])
		}
		previous = f.Name
	}
	s.tag(tagEnd)
	return len(s.buf) == empty+1
}

// maxPath ends the search for differences in a value that contains itself.
const maxPath = 8

// differences returns the innermost fields in which a and b differ.
func (s *state) differences(a, b reflect.Value, at []int) (all paths) {
	if bytes.Equal(read(s, a, nil).buf, read(s, b, nil).buf) {
		return nil
	}
	if a, b = reflect.Indirect(a), reflect.Indirect(b); a.Kind() == reflect.Struct && b.IsValid() && !isTime(a.Type()) && !isFaithful(a.Type()) && len(at) < maxPath {
		for i := range a.NumField() {
			all = append(all, s.differences(fields.Open(a, i), fields.Open(b, i), append(slices.Clone(at), i))...)
		}
	} else if len(at) > 0 {
		all = paths{at}
	}
	return all
}
