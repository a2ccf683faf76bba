package reqhash

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// structure encodes the fields that are not zero, in the order of their wire names.
func (c compiler) structure(t reflect.Type) (codec, error) {
	all, err := c.members(slices.DeleteFunc(fields.OfValue(t), func(f fields.Field) bool { return f.Unhashed }))
	tagged := c.readable(slices.DeleteFunc(fields.OfValue(t), func(f fields.Field) bool { return !f.Unhashed }))
	return func(s *state, v reflect.Value) bool {
		s.setAside(tagged, v)
		s.tag(tagStruct)
		empty := len(s.buf)
		for i := range all {
			all[i].encode(s, v)
		}
		zero := len(s.buf) == empty
		s.tag(tagEnd)
		return zero
	}, err
}

// embedsMarshaller reports whether t's marshaller may be a promoted one, blind to
// the other fields, as in struct{ decimal.Decimal; Currency string }.
func embedsMarshaller(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() > 1 &&
		slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return f.Anonymous && fields.Marshals(fields.Deref(f.Type)) })
}

func (c compiler) marshalledAndMembers(t reflect.Type) codec {
	whole := newMarshaller(t).codec()
	trial := maps.Clone(c)
	members, err := trial.structure(t)
	if err != nil {
		return whole
	}
	maps.Copy(c, trial)
	return func(s *state, v reflect.Value) bool {
		zero := whole(s, v)
		return members(s, v) && zero
	}
}

type member struct {
	fields.Field
	label  string
	codec  codec
	secret bool // by its name
}

func (c compiler) members(chosen []fields.Field) ([]member, error) {
	all := make([]member, len(chosen))
	uses := map[string]int{}
	for i, f := range chosen {
		encode, err := c.field(f)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", f.GoPath, err)
		}
		all[i] = member{f, string(f.Source) + ":" + f.Name, encode, contract.IsSecretName(f.Name) || contract.IsSecretName(f.GoPath[strings.LastIndex(f.GoPath, ".")+1:])}
		uses[all[i].label]++
	}
	for i, m := range all {
		if uses[m.label] > 1 { // a shadowed field, which a direct call can still set
			all[i].label += "\x01" + m.GoPath
		}
	}
	slices.SortFunc(all, func(a, b member) int { return strings.Compare(a.label, b.label) })
	return all, nil
}

// readable returns those of the unhashed fields that hold data. A tagged field that no
// client can fill may refer to what other goroutines change, such as a session.
func (c compiler) readable(unhashed []fields.Field) (all []member) {
	for _, f := range unhashed {
		if f.Unhashed && f.NoJSON && f.Source == fields.Body && scalar(f.Type) == nil {
			continue
		}
		if one, err := maps.Clone(c).members([]fields.Field{f}); err == nil {
			all = append(all, one...)
		}
	}
	return all
}

// setAside adds the unhashed members of parent to the rest, if that is wanted.
func (s *state) setAside(unhashed []member, parent reflect.Value) {
	if s.rest == nil || len(unhashed) == 0 {
		return
	}
	s.rest.depth = s.depth
	for i := range unhashed {
		unhashed[i].encode(s.rest, parent)
	}
	s.rest.tag(tagEnd)
}

func (c compiler) field(f fields.Field) (codec, error) {
	if f.Proto != "" {
		return c.messageField(f)
	}
	if f.Bookkeeping && strings.HasSuffix(f.GoPath, "XXX_raceDetectHookData") { // empty unless built with -race
		return func(*state, reflect.Value) bool { return true }, nil
	}
	encode, err := c.compile(f.Type)
	if f.Bookkeeping {
		encode = legacyOnly(f, encode)
	}
	return encode, err
}

func (m *member) encode(s *state, parent reflect.Value) {
	get := fields.Field.Get
	if m.Proto != "" {
		get = fields.Field.Owner
	}
	v, ok := get(m.Field, parent)
	if !ok {
		return
	}
	start := len(s.buf)
	s.text(tagMember, m.label)
	if m.codec(s, v) {
		s.buf = s.buf[:start]
		return
	}
	s.beyondJSON, s.hasSecret = s.beyondJSON || m.NoJSON, s.hasSecret || m.secret
}

func unreadable(t reflect.Type) error {
	return fmt.Errorf(`the value of a %s cannot be read; give it a MarshalJSON or MarshalText method, or tag the field idempotent:"-"`, t)
}
