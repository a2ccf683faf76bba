package protomsg

import (
	"fmt"
	"hash/crc32"
	"reflect"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// A schema is what this version of the service knows of the messages in a request.
type schema struct {
	Size, Sum uint32 // how many fields and enum values their types have, and a checksum of those
	Unknown   bool   // they hold something that the types do not describe
}

// A survey goes through a request, and adds up the schemas of its messages.
type survey struct {
	schema
	seen map[any]bool // types that are counted, and pointers that were followed
}

func schemaIn(request any) schema {
	s := survey{seen: map[any]bool{}}
	s.value(reflect.ValueOf(request))
	return s.schema
}

func (s *survey) isFirst(v any) bool {
	first := !s.seen[v]
	s.seen[v] = true
	return first
}

func (s *survey) value(v reflect.Value) {
	if !v.IsValid() || !codec.MayHoldMessage(v.Type()) {
		return
	}
	switch kind := v.Kind(); {
	case fields.IsMessage(v.Type()) && v.CanInterface():
		s.root(reflected(fields.Addr(v).Interface()), 0)
	case kind == reflect.Pointer && s.isFirst([2]any{v.Type(), v.Pointer()}), kind == reflect.Interface && v.Elem().Kind() == reflect.Pointer:
		s.value(v.Elem())
	case kind == reflect.Struct:
		for f, field := range v.Fields() {
			if (f.IsExported() || f.Anonymous) && f.Tag.Get("idempotent") != "-" {
				s.value(field)
			}
		}
	case kind == reflect.Map, kind == reflect.Slice, kind == reflect.Array:
		for _, item := range v.Seq2() {
			s.value(item)
		}
	}
}

// root takes a message whose type does not follow from that of a message around it.
func (s *survey) root(m protoreflect.Message, depth int) {
	if d := m.Descriptor(); s.isFirst(d) {
		known := schemaOf(d)
		s.Size, s.Sum = s.Size+known.Size, s.Sum+known.Sum
	}
	s.message(m, depth)
}

func (s *survey) message(m protoreflect.Message, depth int) {
	if s.Unknown = s.Unknown || len(m.GetUnknown()) > 0 || depth > maxDepth; depth > maxDepth {
		return
	}
	if d := m.Descriptor(); d.FullName() == anyName {
		if packed, ok := unpack(m.Get(d.Fields().ByNumber(1)).String(), m.Get(d.Fields().ByNumber(2)).Bytes()); ok {
			s.root(packed.ProtoReflect(), depth+1)
		} else {
			s.Unknown = true
		}
	}
	for f, v := range m.Range {
		switch {
		case itemOf(f) == nil:
		case f.IsMap():
			for _, item := range v.Map().Range {
				s.message(item.Message(), depth+1)
			}
		case f.IsList():
			for i := range v.List().Len() {
				s.message(v.List().Get(i).Message(), depth+1)
			}
		default:
			s.message(v.Message(), depth+1)
		}
	}
}

// unpack fails for an Any whose type is not linked, or whose bytes are not of that type.
func unpack(url string, data []byte) (m proto.Message, ok bool) {
	t, err := protoregistry.GlobalTypes.FindMessageByURL(url)
	if err != nil {
		return nil, false
	}
	m = t.New().Interface()
	return m, proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(data, m) == nil
}

var schemas sync.Map // the result of schemaOf, by its argument

// schemaOf covers every field and enum value that a message of type d can hold. Names
// count, because JSON goes by them.
func schemaOf(d protoreflect.MessageDescriptor) schema {
	cached, _ := schemas.Load(d)
	if known, ok := cached.(schema); ok {
		return known
	}
	s := survey{seen: map[any]bool{}}
	s.describe(d)
	schemas.Store(d, s.schema)
	return s.schema
}

func (s *survey) describe(d protoreflect.MessageDescriptor) {
	if d == nil || !s.isFirst(d.FullName()) {
		return
	}
	count := func(text string) { s.Size, s.Sum = s.Size+1, s.Sum+crc32.ChecksumIEEE([]byte(text)) }
	count("message")
	all := fieldsOf(d)
	protoregistry.GlobalTypes.RangeExtensionsByMessage(d.FullName(), func(t protoreflect.ExtensionType) bool {
		all = append(all, t.TypeDescriptor())
		return true
	})
	for _, f := range all {
		count(fmt.Sprintf("%s %s %d %d %d %t", f.FullName(), f.JSONName(), f.Number(), f.Kind(), f.Cardinality(), f.HasPresence()))
		if s.describe(f.Message()); f.Enum() != nil && s.isFirst(f.Enum().FullName()) {
			for i := range f.Enum().Values().Len() {
				v := f.Enum().Values().Get(i)
				count(fmt.Sprintf("%s %d", v.FullName(), v.Number()))
			}
		}
	}
}
