package fields

import (
	"reflect"
	"slices"
	"strings"
)

// A Remainder is what a struct holds beside the fields that [OfValue] lists.
type Remainder struct {
	Pointers []Field // the embedded ones, outermost first
	Hidden   string  // the Go path of a field that holds data and cannot be set, if any
}

// RemainderOf returns the remainder of the struct t.
func RemainderOf(t reflect.Type) (r Remainder) {
	r.add(Field{Type: t}, nil)
	return r
}

func (r *Remainder) add(parent Field, enclosing []reflect.Type) {
	t := Deref(parent.Type)
	if slices.Contains(enclosing, t) {
		return
	}
	for sf := range t.Fields() {
		f := Field{Name: sf.Name, Type: sf.Type, Index: slices.Concat(parent.Index, sf.Index)}
		f.GoPath = strings.TrimPrefix(parent.GoPath+"."+sf.Name, ".")
		switch isPointer := sf.Type.Kind() == reflect.Pointer; {
		case Rules(sf).Promotes() && (sf.IsExported() || !isPointer):
			if isPointer {
				r.Pointers = append(r.Pointers, f)
			}
			r.add(f, append(enclosing, t))
		case !sf.IsExported() && sf.Name != "_" && sf.Type.Size() > 0:
			r.Hidden = f.GoPath
		}
	}
}
