package model

import (
	"go/types"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/internal/typerule"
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
func Members(s *types.Struct) (all []Member) {
	for _, f := range typerule.Members(ruled(s)) {
		options := strings.Split(f.Tag.Get("json"), ",")[1:]
		all = append(all, Member{
			Field:     describe(f, true),
			Name:      f.MemberName(),
			OmitEmpty: slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero"),
			Indirect:  slices.ContainsFunc(f.Through, func(embedded typerule.Field[goType]) bool { return isPointer(embedded.Type.Type) }),
			Quoted:    slices.Contains(options, "string") && typerule.IsScalar(typerule.Deref(f.Type)),
		})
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
		return has(t, typerule.UnmarshalJSON), has(t, typerule.UnmarshalText)
	}
	return has(t, typerule.MarshalJSON), has(t, typerule.MarshalText)
}

// HasClient reports whether a generated client can call the method: it has a
// route, and its request is JSON.
func (m *Method) HasClient() bool { return m.Route.Given() && !m.Plain && m.Decoder == nil }
