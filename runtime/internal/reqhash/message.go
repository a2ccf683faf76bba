package reqhash

import (
	"reflect"
	"slices"
	"strings"

	jsoncodec "github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// byContent encodes the fields of a protobuf message that keep chooses.
func byContent(keep func(name string) bool, legacy codec) codec {
	return func(s *state, v reflect.Value) bool {
		if s.mode == Legacy || s.mode == Downstream {
			return legacy == nil || legacy(s, v)
		}
		return s.message(v, jsoncodec.Protobuf.Content, keep)
	}
}

type contentReader = func(p jsoncodec.Protobuf, message any, keep func(string) bool) ([]byte, error)

func (s *state) message(v reflect.Value, read contentReader, keep func(string) bool) (zero bool) {
	if s.protobuf == nil {
		s.fail(jsoncodec.Codec{}.Supports(v.Type()))
		return true
	}
	content, err := read(s.protobuf, fields.Addr(v).Interface(), keep)
	s.fail(err)
	s.bytes(tagMessage, content)
	s.diverged = true
	return len(content) == 0
}

func message(t reflect.Type, legacy codec) codec {
	all := func(string) bool { return true }
	return byContent(all, func(s *state, v reflect.Value) bool {
		// The Go fields of an Any hold wire bytes, which have no fixed order.
		if s.mode == Downstream && t.PkgPath() == "google.golang.org/protobuf/types/known/anypb" {
			return s.message(v, jsoncodec.Protobuf.Unordered, all)
		}
		return legacy(s, v)
	})
}

// messageField returns the codec for one field of a message. It takes the message.
func (c compiler) messageField(f fields.Field) (codec, error) {
	keep := func(name string) bool { return name == f.Proto }
	if f.Hidden {
		return byContent(keep, nil), nil
	}
	encode, err := c.compile(f.Type)
	return byContent(keep, func(s *state, v reflect.Value) bool { return encode(s, v.Field(f.Index[len(f.Index)-1])) }), err
}

// messageRest encodes what a request that is a message has beside its Go fields.
func messageRest(t reflect.Type, legacy codec) codec {
	all := fields.OfValue(t)
	return byContent(func(name string) bool {
		return name == "" || !slices.ContainsFunc(all, func(f fields.Field) bool { return f.Proto == name })
	}, legacy)
}

// legacyOnly is for the bookkeeping of an Opaque message, which the first release
// took for its fields.
func legacyOnly(f fields.Field, encode codec) codec {
	varies := strings.HasSuffix(f.GoPath, "XXX_lazyUnmarshalInfo") // with how the message was decoded
	return func(s *state, v reflect.Value) bool {
		if s.mode == Legacy || s.mode == Downstream && !varies {
			return encode(s, v)
		}
		s.diverged = true
		return true
	}
}

// isOneof reports whether the interface t is a message's oneof, which holds only protobuf values.
func isOneof(t reflect.Type) bool {
	return t.NumMethod() == 1 && t.Method(0).Name == t.Name() && strings.HasPrefix(t.Name(), "is")
}
