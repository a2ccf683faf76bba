package codec

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync"

	"github.com/idemgen/idemgen/runtime/internal/fields"
)

var checked sync.Map // reflect.Type to error

// Check fails unless a t can be stored and read back. The generator holds methods'
// results to the same rules; it does not see the types of all steps.
func Check(t reflect.Type) error {
	result, ok := checked.Load(t)
	if !ok {
		result, _ = checked.LoadOrStore(t, check(t, map[reflect.Type]bool{}))
	}
	err, _ := result.(error)
	return err
}

func check(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] {
		return nil
	}
	switch seen[t] = true; {
	case fields.IsMessage(t):
		return fields.NeedProtobuf(t)
	case fault(t) != "":
		return fmt.Errorf("%s %s", t, fault(t))
	case fields.Unmarshals(t):
	case fields.Elem(t) != nil:
		return check(t.Elem(), seen)
	case t.Kind() == reflect.Struct:
		for _, f := range inJSON(t) {
			if err := check(f.Type, seen); err != nil {
				return fmt.Errorf("field %s: %w", f.Name, err)
			}
		}
	}
	return nil
}

// inJSON leaves out an embedded struct with nothing exported, such as a sync.Mutex.
func inJSON(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool {
		rules := fields.Rules(f)
		return !rules.IsMember() && (!rules.Opens() || rules.Promotes() && len(fields.OfValue(f.Type)) == 0)
	})
}

// fault says what is wrong with t itself, whatever its parts are.
func fault(t reflect.Type) string {
	kind, writes, reads := t.Kind(), fields.Marshals(t), fields.Unmarshals(t)
	isData := kind == reflect.String || reflect.Bool <= kind && kind <= reflect.Float64
	switch {
	case writes && hidesFields(t):
		return "takes its marshaller from an embedded type, which drops its other fields"
	case writes && reads:
	case writes && kind != reflect.String && (marshaller(t) != reflect.TypeFor[json.Marshaler]() || isData || fields.IsOpaque(t)):
		return "has a marshaller but no unmarshaller"
	case kind == reflect.Interface && t.NumMethod() > 0:
		return "is an interface, which JSON cannot be decoded into"
	case kind == reflect.Map:
		return mapFault(t)
	case kind == reflect.Struct:
		return structFault(t)
	case kind != reflect.Interface && fields.Elem(t) == nil && !isData:
		return "has no JSON form"
	}
	return ""
}

func mapFault(t reflect.Type) string {
	key, asText := t.Key(), reflect.TypeFor[encoding.TextMarshaler]()
	isInteger := reflect.Int <= key.Kind() && key.Kind() <= reflect.Uintptr
	writes, reads := reflect.PointerTo(key).Implements(asText), reflect.PointerTo(key).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	switch {
	case key.Kind() != reflect.String && (!isInteger && (!writes || !reads) || writes && !key.Implements(asText)):
		return "has keys that cannot be the names of JSON members"
	case needsAddress(t.Elem()):
		return "holds a type by value whose marshaller needs a pointer"
	}
	return ""
}

func needsAddress(t reflect.Type) bool {
	switch {
	case fields.Marshals(t):
		return !t.Implements(marshaller(t))
	case t.Kind() == reflect.Array:
		return needsAddress(t.Elem())
	}
	return slices.ContainsFunc(visible(t), func(i int) bool { return needsAddress(t.Field(i).Type) })
}

func structFault(t reflect.Type) string {
	if fields.IsOpaque(t) {
		return "has no exported fields"
	}
	for _, f := range inJSON(t) {
		switch {
		case fields.Unmarshals(t):
		case !f.IsExported() && f.Type.Kind() == reflect.Pointer:
			return "embeds a pointer to the unexported " + f.Name + ", which encoding/json cannot allocate"
		case EmbedsClosedMessage(f):
			return "embeds the message " + f.Name + ", whose fields cannot stand beside others; give the field a name"
		}
	}
	return ""
}

// EmbedsClosedMessage reports whether f embeds a message that has a oneof or is Opaque.
func EmbedsClosedMessage(f reflect.StructField) bool {
	t := fields.Deref(f.Type)
	return fields.Rules(f).Opens() && fields.IsMessage(t) &&
		slices.ContainsFunc(slices.Collect(t.Fields()), func(inner reflect.StructField) bool { return fields.Rules(inner).NeedsProtobuf() })
}

// hidesFields reports whether t is like struct{ time.Time; ID int }.
func hidesFields(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || declares(t) || declares(reflect.PointerTo(t)) {
		return false
	}
	all := slices.Collect(t.Fields())
	from := slices.IndexFunc(all, func(f reflect.StructField) bool { return f.Anonymous && marshaller(f.Type) == marshaller(t) })
	return from >= 0 && slices.ContainsFunc(inJSON(t), func(f reflect.StructField) bool { return f.Index[0] != from })
}

// declares reports whether the marshaller is written for t. Only its position tells
// it from a promoted one, which the compiler writes.
func declares(t reflect.Type) bool {
	m, ok := t.MethodByName("MarshalJSON")
	if marshaller(t) != reflect.TypeFor[json.Marshaler]() {
		m, ok = t.MethodByName("MarshalText")
	}
	if !ok {
		return false
	}
	fn := runtime.FuncForPC(m.Func.Pointer())
	file, _ := fn.FileLine(fn.Entry())
	return file != "<autogenerated>"
}
