// Package fields describes the fields of a request or result struct: what each
// is called on the wire, and how to reach it through nil pointers.
package fields

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/internal/typerule"
)

// A Source is the part of an HTTP request that fills a field.
type Source = contract.Source

// The sources.
const (
	Body   = contract.Body
	Path   = contract.Path
	Query  = contract.Query
	Header = contract.Header
)

// A Field is one value reachable from a struct.
type Field struct {
	GoPath   string // such as "Item.ID"
	Name     string // within Source
	Source   Source
	Type     reflect.Type
	Index    []int
	Unhashed bool // tagged idempotent:"-"
	NoJSON   bool // tagged json:"-"

	Proto       string // its name in the protobuf message that has it, if one does
	Hidden      bool   // the message is Opaque
	Bookkeeping bool   // it is that message's, and holds no data
}

// OfRequest lists the exported fields of a request struct, with embedded
// structs flattened as encoding/json flattens them.
func OfRequest(t reflect.Type) []Field { return flatten(t, true) }

// OfValue is OfRequest for a nested struct, which only the body can fill.
func OfValue(t reflect.Type) []Field { return flatten(t, false) }

func flatten(t reflect.Type, request bool) (all []Field) {
	for _, m := range typerule.Flatten(Type{Deref(t)}) {
		if m.IsReadable() {
			all = append(all, Describe(m, request))
		}
	}
	return all
}

// Describe returns the Field for m. Source tags count only in a request.
func Describe(m Member, request bool) Field {
	f := Field{GoPath: typerule.Path(m), Type: m.Type.Type, Index: m.Index}
	f.Unhashed, f.NoJSON = m.Inherits(contract.Field.Unhashed), m.Inherits(contract.Field.NotInJSON)
	if f.Source, f.Name = m.Wire(request); typerule.IsMessage(m.Owner) {
		f.Proto, f.Bookkeeping = m.ProtoName(), m.IsBookkeeping()
		_, f.Hidden = m.HiddenName()
	}
	return f
}

// Find resolves a Go path such as "Item.ID". The Name of a nested field is the
// wire names on the way to it, separated by NUL.
func Find(t reflect.Type, path string) (Field, error) {
	found := Field{GoPath: path, Type: t}
	for part := range strings.SplitSeq(path, ".") {
		owner := Deref(found.Type)
		if owner.Kind() != reflect.Struct {
			return Field{}, fmt.Errorf("%s has no field %q", owner, part)
		}
		sf, ok := owner.FieldByName(part)
		if hidden, isHidden := owner.FieldByName("xxx_hidden_" + part); !ok && isHidden {
			sf = hidden
		} else if !ok || !sf.IsExported() {
			return Field{}, fmt.Errorf("%s has no exported field %q", owner, part)
		}
		found.Type, found.Index = sf.Type, append(found.Index, sf.Index...)
		if len(sf.Index) > 1 {
			owner = Deref(owner.FieldByIndex(sf.Index[:len(sf.Index)-1]).Type)
		}
		m := Type{owner}.Fields()[sf.Index[len(sf.Index)-1]]
		if m.Promotes() {
			continue
		}
		f := Describe(m, found.Name == "")
		if found.Proto, found.Hidden = f.Proto, f.Hidden; found.Name == "" {
			found.Name, found.Source = f.Name, f.Source
		} else {
			found.Name += "\x00" + f.Name
		}
	}
	return found, nil
}

// Get returns the field's value in root, or false if a nil pointer is in the way.
func (f Field) Get(root reflect.Value) (reflect.Value, bool) {
	v := root
	for _, i := range f.Index {
		if v = follow(v); !v.IsValid() {
			return v, false
		}
		if field := v.Field(i); field.CanInterface() || !strings.HasPrefix(v.Type().Field(i).Name, "xxx_hidden_") {
			v = field
		} else {
			v = openHidden(v, i)
		}
	}
	return v, true
}

// Reach returns the field in v, and makes the embedded structs on the way to it. It
// returns an invalid value if one of those is unexported.
func (f Field) Reach(v reflect.Value) reflect.Value {
	for _, i := range f.Index {
		if v.Kind() == reflect.Pointer && v.IsNil() {
			if !v.CanSet() {
				return reflect.Value{}
			}
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = reflect.Indirect(v).Field(i)
	}
	return v
}

// Holds reports whether inner is a part of f.
func (f Field) Holds(inner Field) bool {
	return len(inner.Index) > len(f.Index) && slices.Equal(inner.Index[:len(f.Index)], f.Index)
}

// Owner is Get for the struct that has the field.
func (f Field) Owner(root reflect.Value) (reflect.Value, bool) {
	v, _ := Field{Index: f.Index[:len(f.Index)-1]}.Get(root)
	v = follow(v)
	return v, v.IsValid()
}

func follow(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	return v
}

// Deref returns what t points to, or t.
func Deref(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// Addr returns a pointer to v, or to a copy if v has no address, so that
// methods with pointer receivers can be called.
func Addr(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v.Addr()
	}
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p
}
