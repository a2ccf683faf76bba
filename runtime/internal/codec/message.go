package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
)

// Protobuf takes over for values that hold messages. It is a value, so that a service
// without messages does not link that library.
type Protobuf interface {
	Marshal(c Codec, v reflect.Value) ([]byte, error)
	Unmarshal(c Codec, data []byte, v reflect.Value, mode Mode) error
	CheckRenames(c Codec, data []byte, message any) error
	Public(data []byte) ([]byte, error)
	// AsJSON returns a copy of values in which each that holds a message is its public JSON.
	AsJSON(c Codec, values map[string]any) map[string]any

	// Content returns bytes that depend only on the values of m's fields. keep
	// chooses fields and oneofs by name; unknown fields and extensions are "".
	Content(m any, keep func(name string) bool) ([]byte, error)
	// Unordered is Content with the entries sorted of unknown fields that may be maps.
	// Two lists that differ only in their order can be alike in it.
	Unordered(m any, keep func(name string) bool) ([]byte, error)
	// Numbers lists the fields that m's type knows.
	Numbers(m any) []int
}

// ErrNoProtobuf is in the error for a message that meets a Codec without Protobuf.
var ErrNoProtobuf = errors.New("a protobuf message needs the option WithSupport() of github.com/idemgen/idemgen/runtime/protobuf")

// Supports fails if t holds a message that c cannot read.
func (c Codec) Supports(t reflect.Type) error {
	if message := traitsOf(t).message; message != nil && c.Protobuf == nil {
		return fmt.Errorf("%s: %w", message, ErrNoProtobuf)
	}
	return nil
}

// MayHoldMessage reports whether a value of t can have a message in it.
func MayHoldMessage(t reflect.Type) bool {
	traits := traitsOf(t)
	return traits.message != nil || traits.dynamic
}

// OwnPrefix starts an object whose first member is kept for the store alone.
const OwnPrefix = `{"@idemgen.`

// Escape spells the user's members in compact JSON so that none has [OwnPrefix].
// The result is the same JSON value.
func Escape(data []byte) []byte {
	if !bytes.Contains(data, []byte(OwnPrefix)) {
		return data
	}
	return bytes.ReplaceAll(data, []byte(OwnPrefix), []byte(`{"\u0040idemgen.`))
}

// Public returns marshalled data without what is kept for the store alone.
func (c Codec) Public(data []byte) ([]byte, error) {
	if c.Protobuf == nil {
		return data, nil
	}
	return c.Protobuf.Public(data)
}
