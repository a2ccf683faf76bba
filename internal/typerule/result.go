package typerule

import (
	"reflect"
	"slices"
)

// DropsFields is why a type for which [HidesFields] holds is refused.
const DropsFields = "takes its marshaller from an embedded type, which drops its other fields"

// Result checks that a t can be stored as JSON and read back, as the result of a method
// or a step must. It stops at one fault, since a large type may have hundreds. lost has
// the paths to the fields that JSON leaves out.
func Result[T Type[T]](t T) (lost [][]Field[T], fault *Fault[T]) {
	seen := map[T]bool{}
	var walk func(t T, path []Field[T])
	walk = func(t T, path []Field[T]) {
		if fault != nil || seen[t] || IsStorableMessage(t) {
			return
		}
		seen[t] = true
		switch why, hint := resultFault(t); {
		case why != "":
			fault = &Fault[T]{path, t, why, hint}
		case Unmarshals(t):
		case HasElem(t):
			walk(t.Elem(), path)
		case t.Kind() == reflect.Struct:
			for _, f := range t.Fields() {
				if inner := append(slices.Clip(path), f); f.InJSON() {
					walk(f.Type, inner)
				} else {
					lost = append(lost, inner)
				}
			}
		}
	}
	walk(t, nil)
	return lost, fault
}

// resultFault says what is wrong with t itself, whatever its parts are.
func resultFault[T Type[T]](t T) (why, hint string) {
	switch kind, writes := t.Kind(), Marshaller(t); {
	case HidesFields(t):
		return DropsFields, "give the embedded field a name"
	case writes != "" && Unmarshals(t):
	// A struct or slice that merely adjusts its own JSON gets the benefit of the doubt.
	case writes != "" && kind != reflect.String && (writes == MarshalText || IsScalar(t) || IsOpaque(t)):
		return "has a marshaller but no unmarshaller", "give it UnmarshalJSON or UnmarshalText"
	case kind == reflect.Interface && !t.IsEmpty():
		return "is an interface, which JSON cannot be decoded into", ""
	case kind == reflect.Map:
		return mapFault(t)
	case kind == reflect.Struct:
		return structFault(t)
	case kind != reflect.Interface && !HasElem(t) && !IsScalar(t):
		return "has no JSON form", ""
	}
	return "", ""
}

// mapFault also finds a marshaller with a pointer receiver that encoding/json will
// not call, because a map's keys and values have no address.
func mapFault[T Type[T]](t T) (why, hint string) {
	key := t.Key()
	isInteger := reflect.Int <= key.Kind() && key.Kind() <= reflect.Uintptr
	switch {
	case key.Kind() == reflect.String:
	case !isInteger && (!Marshals(key) || !key.Has(MarshalText) || !key.Has(UnmarshalText)):
		return "has keys that cannot be the names of JSON members", ""
	case key.Has(MarshalText) && !key.HasByValue(MarshalText):
		return "has keys whose MarshalText has a pointer receiver, so encoding/json does not call it", "give it a value receiver"
	}
	if part := needsAddress(t.Elem()); part != "" {
		return "holds " + part + " by value, so encoding/json does not call its marshaller", "use *" + part
	}
	return "", ""
}

// needsAddress names t, or a part that it holds by value, if only a pointer to that can marshal.
func needsAddress[T Type[T]](t T) string {
	switch writes := Marshaller(t); {
	case writes != "" && !t.HasByValue(writes):
		return t.String()
	case writes != "":
	case t.Kind() == reflect.Array:
		return needsAddress(t.Elem())
	case t.Kind() == reflect.Struct:
		for _, f := range t.Fields() {
			if part := needsAddress(f.Type); part != "" && (f.IsMember() || f.Opens()) {
				return part
			}
		}
	}
	return ""
}

func structFault[T Type[T]](t T) (why, hint string) {
	if IsOpaque(t) {
		return "has no exported fields", "export its fields, or give it MarshalJSON and UnmarshalJSON"
	}
	for _, f := range t.Fields() {
		switch {
		case Unmarshals(t), !f.InJSON():
		case f.EmbedsClosedMessage():
			return "embeds the message " + f.Name + ", whose fields cannot stand beside others", "give the embedded field a name"
		case !f.Exported && f.Type.Kind() == reflect.Pointer:
			return "embeds a pointer to the unexported " + f.Name + ", which encoding/json cannot allocate", "embed it by value"
		}
	}
	return "", ""
}

// HidesFields reports whether t is like struct{ time.Time; ID int }.
func HidesFields[T Type[T]](t T) bool {
	writes := Marshaller(t)
	if writes == "" || t.Kind() != reflect.Struct || t.Declares(writes) {
		return false
	}
	// Of several embedded types with the method, the shallowest gives it.
	givers := slices.DeleteFunc(Expand(t, func(f Field[T]) bool { return f.Embeds }), func(f Field[T]) bool {
		inner := Deref(f.Type)
		return !f.Embedded || !inner.Has(writes) || f.Embeds && !inner.Declares(writes)
	})
	slices.SortStableFunc(givers, func(a, b Field[T]) int { return len(a.Index) - len(b.Index) })
	return len(givers) > 0 && slices.ContainsFunc(t.Fields(), func(f Field[T]) bool { return f.Index[0] != givers[0].Index[0] && f.InJSON() })
}
