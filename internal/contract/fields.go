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
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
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
	return Body, cmp.Or(f.JSONName(), f.Name)
}
