package fields

import (
	"fmt"
	"reflect"

	"github.com/idemgen/idemgen/internal/contract"
)

// Protobuf reads messages. Importing runtime/protobuf sets it, so that a service
// without messages does not link that library.
var Protobuf interface {
	// Content returns bytes that depend only on the values of m's fields. keep
	// chooses fields and oneofs by name; unknown fields and extensions are "".
	Content(m any, keep func(name string) bool) ([]byte, error)
	// Numbers lists the fields that m's type knows.
	Numbers(m any) []int
	// Unordered is Content with the entries sorted of unknown fields that may be maps.
	// Two lists that differ only in their order can be alike in it.
	Unordered(m any, keep func(name string) bool) ([]byte, error)
	// Schema is zero for a request that holds no message.
	Schema(request any) Schema
}

// A Schema is what this version of the service knows of the messages in a request.
type Schema struct {
	Size, Sum uint32 // how many fields and enum values their types have, and a checksum of those
	Unknown   bool   // they hold something that the types do not describe
}

// NeedProtobuf fails unless the message type t can be read.
func NeedProtobuf(t reflect.Type) error {
	if Protobuf != nil {
		return nil
	}
	return fmt.Errorf(`%s is a protobuf message, which needs: import _ "github.com/idemgen/idemgen/runtime/protobuf"`, t)
}

// Open returns a field of the struct v that can be read even if it is unexported.
func Open(v reflect.Value, i int) reflect.Value {
	f := Addr(v).Elem().Field(i)
	return reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem()
}

// openHidden is Open for a field of an Opaque message, which may not be decoded yet.
func openHidden(v reflect.Value, i int) reflect.Value {
	if name := (contract.Field{Tag: v.Type().Field(i).Tag}).ProtoName(); name != "" && Protobuf != nil && v.Field(i).Kind() == reflect.Pointer {
		v = Addr(v).Elem()
		_, _ = Protobuf.Content(v.Addr().Interface(), func(n string) bool { return n == name }) // hashing reports the error
	}
	return Open(v, i)
}
