// Package typerule has the rules for users' types that the generator and the runtime
// both apply. The generator sees a [Type] through go/types, and the runtime through reflect.
package typerule

import (
	"reflect"
	"slices"
)

// A Type is a Go type. Two values are equal if their types are identical.
type Type[T Type[T]] interface {
	comparable
	// Kind is Invalid for a type in code that does not compile.
	Kind() reflect.Kind
	// Key is for a map.
	Key() T
	// Elem is for a pointer, a slice, an array or a map.
	Elem() T
	// Fields is for a struct.
	Fields() []Field[T]
	// IsEmpty reports whether an interface has no methods, or another type has size zero.
	IsEmpty() bool
	// Has reports whether the type or a pointer to it has the method.
	Has(Method) bool
	// HasByValue reports whether the type itself has it.
	HasByValue(Method) bool
	// Declares reports whether a method that a struct has is written for it, and not promoted.
	Declares(Method) bool
	String() string
}

// A Method is the name of one that matters here. A marshaller or unmarshaller counts
// only with the signature that the standard library gives it.
type Method string

// The methods.
const (
	MarshalJSON     Method = "MarshalJSON"
	MarshalText     Method = "MarshalText"
	MarshalBinary   Method = "MarshalBinary"
	GobEncode       Method = "GobEncode"
	UnmarshalJSON   Method = "UnmarshalJSON"
	UnmarshalText   Method = "UnmarshalText"
	UnmarshalBinary Method = "UnmarshalBinary"
	GobDecode       Method = "GobDecode"
	ProtoReflect    Method = "ProtoReflect"
)

// A Fault says why a type is refused.
type Fault[T Type[T]] struct {
	Path []Field[T] // from the type that was checked
	Type T          // the part at fault
	Why  string     // what is wrong, as the rest of a sentence about Type
	Hint string     // how its author can mend it, if that is not plain
}

// Deref returns what t points to, or t.
func Deref[T Type[T]](t T) T {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// HasElem reports whether t is a pointer, a slice, an array or a map.
func HasElem[T Type[T]](t T) bool {
	k := t.Kind()
	return k == reflect.Pointer || k == reflect.Slice || k == reflect.Array || k == reflect.Map
}

// IsScalar reports whether t is a bool, a string or a real number.
func IsScalar[T Type[T]](t T) bool {
	k := t.Kind()
	return k == reflect.String || reflect.Bool <= k && k <= reflect.Float64
}

// Marshaller returns the method by which encoding/json writes a *t, or "".
func Marshaller[T Type[T]](t T) Method { return first(t, MarshalJSON, MarshalText) }

// Marshals reports whether t, or a pointer to it, writes its own JSON or text form.
func Marshals[T Type[T]](t T) bool { return Marshaller(t) != "" }

// Unmarshals reports whether a pointer to t reads its own JSON or text form.
func Unmarshals[T Type[T]](t T) bool { return first(t, UnmarshalJSON, UnmarshalText) != "" }

// first leaves a pointer or an interface to the value that it holds.
func first[T Type[T]](t T, preferred, other Method) Method {
	switch {
	case t.Kind() == reflect.Pointer, t.Kind() == reflect.Interface:
	case t.Has(preferred):
		return preferred
	case t.Has(other):
		return other
	}
	return ""
}

// IsMessage reports whether t is the struct of a protobuf message, and not one that
// embeds a message.
func IsMessage[T Type[T]](t T) bool {
	return t.Kind() == reflect.Struct && t.Has(ProtoReflect) &&
		!slices.ContainsFunc(t.Fields(), func(f Field[T]) bool {
			return f.Embedded && f.Type.Kind() != reflect.Interface && f.Type.Has(ProtoReflect)
		})
}

// IsStorableMessage excludes a struct around an interface such as proto.Message. That is
// hashed as a message, but a new one is nil inside, so nothing can be read into it.
func IsStorableMessage[T Type[T]](t T) bool {
	return IsMessage(t) && !slices.ContainsFunc(t.Fields(), func(f Field[T]) bool { return f.Embedded && f.Type.Has(ProtoReflect) })
}

// IsOpaque reports whether t is a struct whose whole content is out of reach. An
// empty protobuf message only looks that way.
func IsOpaque[T Type[T]](t T) bool {
	return t.Kind() == reflect.Struct && !t.Has(ProtoReflect) && HasUnexported(t) && !hasReadable(t)
}

// HasUnexported reports whether the struct t has an unexported field that takes room.
func HasUnexported[T Type[T]](t T) bool {
	return slices.ContainsFunc(t.Fields(), func(f Field[T]) bool { return !f.Exported && f.TakesRoom() })
}

// IsCode reports whether t has nothing to read: it is only functions, channels and addresses.
func IsCode[T Type[T]](t T) bool {
	k := t.Kind()
	if k == reflect.Struct && !t.IsEmpty() {
		return !slices.ContainsFunc(t.Fields(), func(f Field[T]) bool { return f.TakesRoom() && !IsCode(f.Type) })
	}
	return k == reflect.Func || k == reflect.Chan || k == reflect.UnsafePointer || k == reflect.Uintptr
}
