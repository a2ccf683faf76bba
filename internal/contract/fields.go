package contract

import (
	"cmp"
	"reflect"
	"strings"
)

// A Source is the part of an HTTP request that fills a field. Those other than
// Body are also the names of their struct tags.
type Source string

// The sources.
const (
	Body   Source = "body"
	Path   Source = "path"
	Query  Source = "query"
	Header Source = "header"
)

// A Field is what the rules need to know of a struct's field. The generator takes
// it from go/types, and the runtime from reflect.
type Field struct {
	Name     string
	Tag      reflect.StructTag
	Exported bool
	Embeds   bool // it is an embedded struct, or an embedded pointer to one
	Marshals bool // that struct has its own JSON or text form
}

// NotInJSON reports whether the field is tagged json:"-".
func (f Field) NotInJSON() bool { return f.Tag.Get("json") == "-" }

// Unhashed reports whether the field is tagged idempotent:"-".
func (f Field) Unhashed() bool { return f.Tag.Get("idempotent") == "-" }

// JSONName returns the name that the field's tag gives it, or "".
func (f Field) JSONName() string {
	if f.NotInJSON() {
		return ""
	}
	if _, hidden := f.HiddenName(); hidden && f.Tag.Get("protobuf") != "" {
		return f.ProtoName() // as the open API tags it
	}
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

// MemberName returns the field's name in a JSON object.
func (f Field) MemberName() string {
	name, _ := f.HiddenName()
	return cmp.Or(f.JSONName(), name)
}

// Opens reports whether encoding/json writes the field's members in its place.
func (f Field) Opens() bool { return f.Embeds && !f.NotInJSON() && f.JSONName() == "" }

// IsMember reports whether encoding/json writes the field as one member.
func (f Field) IsMember() bool { return (f.Exported || f.Embeds) && !f.NotInJSON() && !f.Opens() }

// Hides reports whether f keeps another member out of JSON, given how deeply each is
// embedded. Of two with one name the shallower wins, then the tagged; a tie hides both.
func (f Field) Hides(depth int, other Field, otherDepth int) bool {
	return f.MemberName() == other.MemberName() && 2*depth-min(len(f.JSONName()), 1) <= 2*otherDepth-min(len(other.JSONName()), 1)
}

// Promotes reports whether the field's own fields count as its owner's.
func (f Field) Promotes() bool {
	return f.Embeds && (!f.Exported || f.JSONName() == "" && !f.Marshals)
}

// Wire returns where the field comes from, and its name there. Source tags count
// only in a request's own fields.
func (f Field) Wire(inRequest bool) (Source, string) {
	for _, source := range []Source{Path, Query, Header} {
		if name := f.Tag.Get(string(source)); inRequest && name != "" {
			return source, name
		}
	}
	return Body, f.MemberName()
}
