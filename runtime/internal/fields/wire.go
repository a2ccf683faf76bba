package fields

import (
	"reflect"
	"strings"
)

// Wire names the field as a client does: "amount", "item.id", "path:id" or "query:limit".
func (f Field) Wire() string {
	name := strings.ReplaceAll(f.Name, "\x00", ".")
	if f.Source != Body {
		return string(f.Source) + ":" + name
	}
	return name
}

// FindWire returns the field of a request that has that name on the wire.
func FindWire(t reflect.Type, name string) (Field, bool) {
	for candidates := OfRequest(t); len(candidates) > 0; candidates = candidates[1:] {
		f := candidates[0]
		if f.Wire() == name {
			return f, true
		}
		if inner := Deref(f.Type); inner.Kind() == reflect.Struct && strings.HasPrefix(name, f.Wire()+".") {
			for _, member := range OfValue(inner) {
				if nested, err := Find(t, f.GoPath+"."+member.GoPath); err == nil {
					candidates = append(candidates, nested)
				}
			}
		}
	}
	return Field{}, false
}
