package protomsg

import (
	"bytes"
	"cmp"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxDepth bounds the work on nested messages. Deeper ones count as they were marshalled.
const maxDepth = 100

var wire = proto.MarshalOptions{Deterministic: true, AllowPartial: true}

func reflected(message any) protoreflect.Message {
	m, _ := message.(proto.Message)
	return m.ProtoReflect()
}

// Content is the wire format in a fixed order. So a field counts the same whether
// this version of the service knows it or not.
func (Support) Content(message any, keep func(string) bool) ([]byte, error) {
	return order{}.content(message, keep)
}

// Unordered implements [codec.Protobuf].
func (Support) Unordered(message any, keep func(string) bool) ([]byte, error) {
	return order{unknownMaps: true}.content(message, keep)
}

// An order says what is sorted, beside the fields and the maps that a message's type knows.
type order struct{ unknownMaps bool }

func (o order) content(message any, keep func(string) bool) ([]byte, error) {
	m := reflected(message)
	part := m.New()
	m.Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		name := f.Name()
		if oneof := f.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
			name = oneof.Name()
		} else if f.IsExtension() {
			name = ""
		}
		if keep(string(name)) {
			part.Set(f, v)
		}
		return true
	})
	if keep("") {
		part.SetUnknown(m.GetUnknown())
	}
	data, err := wire.Marshal(part.Interface())
	return o.canonical(data, m.Descriptor(), 0), err
}

// Numbers implements [codec.Protobuf].
func (Support) Numbers(message any) (all []int) {
	known := reflected(message).Descriptor().Fields()
	for i := range known.Len() {
		all = append(all, int(known.Get(i).Number()))
	}
	slices.Sort(all)
	return all
}

// A record is one tag and its value, which has no length before it.
type record struct {
	number protowire.Number
	kind   protowire.Type
	value  []byte
}

func split(data []byte) (all []record, ok bool) {
	for len(data) > 0 {
		number, kind, n := protowire.ConsumeField(data)
		if n < 0 {
			return nil, false
		}
		_, _, tag := protowire.ConsumeTag(data)
		r := record{number, kind, data[tag:n]}
		switch kind {
		case protowire.BytesType:
			r.value, _ = protowire.ConsumeBytes(r.value)
		case protowire.StartGroupType:
			r.value, _ = protowire.ConsumeGroup(number, r.value)
		default:
		}
		all, data = append(all, r), data[n:]
	}
	return all, true
}

func byNumber(a, b record) int { return cmp.Compare(a.number, b.number) }

// asEntry returns the value of a record that has the form of a map's entry, or nil.
func (r record) asEntry() []byte {
	if parts, _ := split(r.value); r.kind == protowire.BytesType && len(parts) == 2 && parts[0].number == 1 && parts[1].number == 2 {
		return r.value
	}
	return nil
}

// canonical sorts fields by number and map entries by their bytes, at every depth.
// The library promises no order from one release to the next. d is nil for unknown
// bytes, which need not be a message.
func (o order) canonical(data []byte, d protoreflect.MessageDescriptor, depth int) (out []byte) {
	records, ok := split(data)
	if !ok || depth > maxDepth || d == nil && !slices.IsSortedFunc(records, byNumber) {
		return data
	}
	field := func(r record) protoreflect.FieldDescriptor {
		if d == nil {
			return nil
		}
		return d.Fields().ByNumber(r.number)
	}
	for i, r := range records {
		if f := field(r); f != nil && f.Message() != nil {
			records[i].value = o.canonical(r.value, f.Message(), depth+1)
		} else if f == nil && o.unknownMaps && r.kind == protowire.BytesType {
			records[i].value = o.canonical(r.value, nil, depth+1)
		}
	}
	if d != nil && d.FullName() == anyName && len(records) == 2 {
		records[1].value = o.payload(string(records[0].value), records[1].value, depth+1)
	}
	slices.SortStableFunc(records, func(a, b record) int {
		switch f := field(a); {
		case a.number != b.number:
		case f != nil && f.IsMap():
			return bytes.Compare(a.value, b.value)
		case f == nil && o.unknownMaps:
			return bytes.Compare(a.asEntry(), b.asEntry())
		}
		return byNumber(a, b)
	})
	for _, r := range records {
		if out = protowire.AppendTag(out, r.number, r.kind); r.kind == protowire.BytesType || r.kind == protowire.StartGroupType {
			out = protowire.AppendVarint(out, uint64(len(r.value)))
		}
		out = append(out, r.value...)
	}
	return out
}

const anyName = "google.protobuf.Any"

// payload returns the content of an Any, or its bytes if they cannot be read.
func (o order) payload(url string, data []byte, depth int) []byte {
	if m, ok := unpack(url, data); ok {
		if again, err := wire.Marshal(m); err == nil {
			return o.canonical(again, m.ProtoReflect().Descriptor(), depth)
		}
	}
	if o.unknownMaps {
		return o.canonical(data, nil, depth)
	}
	return data
}
