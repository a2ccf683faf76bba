package payload

import (
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"time"
)

// dynamicTypes are those that an any may hold, beside pointers, slices and maps of
// them: another process could not find any other by its name. A type is stored as
// its index, so new ones go last.
var dynamicTypes = []reflect.Type{
	reflect.TypeFor[any](), reflect.TypeFor[bool](), reflect.TypeFor[string](), reflect.TypeFor[float32](), reflect.TypeFor[float64](),
	reflect.TypeFor[int](), reflect.TypeFor[int8](), reflect.TypeFor[int16](), reflect.TypeFor[int32](), reflect.TypeFor[int64](),
	reflect.TypeFor[uint](), reflect.TypeFor[uint8](), reflect.TypeFor[uint16](), reflect.TypeFor[uint32](), reflect.TypeFor[uint64](),
	reflect.TypeFor[json.Number](), reflect.TypeFor[json.RawMessage](), reflect.TypeFor[time.Time](), reflect.TypeFor[time.Duration](),
	reflect.TypeFor[big.Int](),
}

func (e *encoder) dynamicType(t reflect.Type) {
	switch i, unnamed := slices.Index(dynamicTypes, t), t.Name() == ""; {
	case i >= 0:
		e.tag(byte(i))
	case unnamed && t.Kind() == reflect.Pointer:
		e.tag(tagPointer)
		e.dynamicType(t.Elem())
	case unnamed && t.Kind() == reflect.Slice:
		e.tag(tagList)
		e.dynamicType(t.Elem())
	case unnamed && t.Kind() == reflect.Map:
		e.tag(tagMap)
		e.dynamicType(t.Key())
		e.dynamicType(t.Elem())
	default:
		e.fail(fmt.Errorf("an any holds a %s, which could not be made again; give the field that type, or use plain values, slices and maps", t))
	}
}

func (d *decoder) dynamicType() reflect.Type {
	defer d.leave()
	switch tag := d.byte(); {
	case !d.enter():
	case int(tag) < len(dynamicTypes):
		return dynamicTypes[tag]
	case tag == tagPointer:
		return reflect.PointerTo(d.dynamicType())
	case tag == tagList:
		return reflect.SliceOf(d.dynamicType())
	case tag == tagMap:
		if key := d.dynamicType(); key.Comparable() {
			return reflect.MapOf(key, d.dynamicType())
		}
	}
	d.fail(errDamaged)
	return dynamicTypes[0]
}
