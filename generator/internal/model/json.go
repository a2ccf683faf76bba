package model

import (
	"go/types"
	"slices"
	"strings"
)

// A Member is a field as encoding/json sees it.
type Member struct {
	Field
	Name      string
	OmitEmpty bool // its tag may leave it out
	Indirect  bool // it is promoted through a pointer, and absent if that is nil
	Quoted    bool // its tag has the option "string"
}

// Members returns the members of a struct's JSON object, in order.
func Members(s *types.Struct) []Member {
	all := membersUnder(Member{}, []*types.Struct{s})
	return slices.DeleteFunc(slices.Clone(all), func(m Member) bool {
		return slices.ContainsFunc(all, func(rival Member) bool {
			return !slices.Equal(rival.index, m.index) && rival.rules().Hides(len(rival.index), m.rules(), len(m.index))
		})
	})
}

func membersUnder(parent Member, enclosing []*types.Struct) []Member {
	s := enclosing[len(enclosing)-1]
	var all []Member
	for i := range s.NumFields() {
		f := describe(s, i, true)
		f.index = append(slices.Clone(parent.index), i)
		options := strings.Split(f.tag.Get("json"), ",")[1:]
		m := Member{
			Field:     f,
			Name:      f.rules().MemberName(),
			OmitEmpty: slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero"),
			Indirect:  parent.Indirect,
			Quoted:    slices.Contains(options, "string") && isData(deref(f.Var.Type())),
		}
		switch inner := structOf(f.Var.Type()); {
		case f.rules().IsMember():
			all = append(all, m)
		case f.rules().Opens() && !slices.ContainsFunc(enclosing, func(e *types.Struct) bool { return types.Identical(e, inner) }):
			m.Indirect = m.Indirect || isPointer(f.Var.Type())
			all = append(all, membersUnder(m, append(enclosing, inner))...)
		}
	}
	return all
}

// Source returns the struct tag that takes the field out of a request's body, and
// the tag's value; or two empty strings.
func (f Field) Source() (tag, name string) { return f.source, f.wire }

// Bound returns the fields that come from the path, the query or a header.
func (r Request) Bound() []Field {
	return slices.DeleteFunc(slices.Clone(r.fields), func(f Field) bool { return f.source == "" })
}

// OwnForm reports whether t writes its own JSON or text, or reads it if reading.
func OwnForm(t types.Type, reading bool) (asJSON, asText bool) {
	if reading {
		return has(t, unmarshalJSON), has(t, unmarshalText)
	}
	return has(t, marshalJSON), has(t, marshalText)
}

// HasClient reports whether a generated client can call the method: it has a
// route, and its request is JSON.
func (m *Method) HasClient() bool { return m.Route.Given() && !m.Plain && m.Decoder == nil }
