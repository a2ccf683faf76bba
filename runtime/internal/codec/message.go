package codec

import (
	"bytes"
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// Protobuf takes over for values that hold messages. It is set together with
// [fields.Protobuf].
var Protobuf interface {
	Marshal(c Codec, v reflect.Value) ([]byte, error)
	Unmarshal(c Codec, data []byte, v reflect.Value, mode Mode) error
	CheckRenames(c Codec, data []byte, message any) error
	Public(data []byte) ([]byte, error)
}

// Supports fails if t holds a message that this program cannot read.
func Supports(t reflect.Type) error {
	if message := traitsOf(t).message; message != nil {
		return fields.NeedProtobuf(message)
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
func Public(data []byte) ([]byte, error) {
	if Protobuf == nil {
		return data, nil
	}
	return Protobuf.Public(data)
}
