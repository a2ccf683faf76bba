package rpc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// defaultKeyField is that of AIP-155. As a string it is never hashed, since others use it to trace one attempt.
const defaultKeyField = "request_id"

// A method is a unary method that takes keys.
type method struct {
	name     string                       // as in "/shop.v1.OrderService/CreateOrder"
	keyField protoreflect.FieldDescriptor // nil if its request has none
	hashesID bool                         // its request has a request_id that is not a string
	response protoreflect.MessageType
	fault    error // why it cannot be protected
}

func (m *method) keyIn(request proto.Message) string {
	if m.keyField == nil {
		return ""
	}
	r := request.ProtoReflect()
	return r.Get(r.Descriptor().Fields().ByNumber(m.keyField.Number())).String()
}

// isContent reports whether a field or oneof is a part of [Request.Content].
func (m *method) isContent(name string) bool {
	return name != defaultKeyField && (m.keyField == nil || name != string(m.keyField.Name()))
}

// withKey returns a copy of request that has the key in its field, or request itself if
// it has no room: the field's oneof may hold another member.
func (m *method) withKey(request proto.Message, key string) proto.Message {
	if m.keyField == nil {
		return request
	}
	keyed := request.ProtoReflect().New()
	proto.Merge(keyed.Interface(), request)
	f := keyed.Descriptor().Fields().ByNumber(m.keyField.Number())
	if oneof := f.ContainingOneof(); oneof != nil && !keyed.Has(f) && keyed.WhichOneof(oneof) != nil {
		return request
	}
	keyed.Set(f, protoreflect.ValueOfString(key))
	return keyed.Interface()
}

// A selection is the methods that an interceptor is for.
type selection struct {
	names    []protoreflect.FullName // of methods and services; none means all services
	keyField protoreflect.Name
	found    sync.Map // a *method, perhaps nil, for each name that was asked for
}

func fullName(path string) protoreflect.FullName {
	return protoreflect.FullName(strings.ReplaceAll(strings.Trim(path, "/"), "/", "."))
}

// newSelection refuses a name that it cannot find, which would protect nothing.
func newSelection(names []string, keyField string) (s *selection, faults error) {
	s = &selection{keyField: protoreflect.Name(cmp.Or(keyField, defaultKeyField))}
	for _, name := range names {
		s.names = append(s.names, fullName(name))
		switch d, _ := protoregistry.GlobalFiles.FindDescriptorByName(fullName(name)); d := d.(type) {
		case protoreflect.ServiceDescriptor:
		case protoreflect.MethodDescriptor:
			if d.IsStreamingClient() || d.IsStreamingServer() {
				faults = errors.Join(faults, fmt.Errorf("the method %q streams, and only a unary one can be protected", name))
			}
		default:
			faults = errors.Join(faults, fmt.Errorf(`the program has no service or method %q; write a name like "/shop.v1.OrderService/CreateOrder" or "shop.v1.OrderService". `+
				"A service that gogo has generated is never found, and cannot be protected", name))
		}
	}
	if faults == nil && keyField != "" && keyField != "-" && !s.hasKeyField() {
		faults = fmt.Errorf("KeyField: no method's request has a string field %q; write the name as in the .proto file", keyField)
	}
	return s, faults
}

func (s *selection) hasKeyField() bool {
	var all []protoreflect.FullName // the registry is locked while it is walked
	for file := range protoregistry.GlobalFiles.RangeFiles {
		for i := range file.Services().Len() {
			methods := file.Services().Get(i).Methods()
			for j := range methods.Len() {
				all = append(all, methods.Get(j).FullName())
			}
		}
	}
	return slices.ContainsFunc(all, func(name protoreflect.FullName) bool {
		m := s.describe(name)
		return m != nil && m.keyField != nil
	})
}

// find returns nil for a method that is left alone.
func (s *selection) find(path string) *method {
	cached, ok := s.found.Load(path)
	if !ok {
		cached, _ = s.found.LoadOrStore(path, s.describe(fullName(path)))
	}
	m, _ := cached.(*method)
	return m
}

func (s *selection) describe(name protoreflect.FullName) *method {
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(name)
	d, known := found.(protoreflect.MethodDescriptor)
	inService := slices.Contains(s.names, name.Parent()) || len(s.names) == 0 && !strings.HasPrefix(string(name), "grpc.")
	if !slices.Contains(s.names, name) && (!inService || known && onlyReads(d)) {
		return nil
	}
	m := &method{name: "/" + string(name.Parent()) + "/" + string(name.Name())}
	if !known {
		m.fault = fmt.Errorf("the program has no protobuf descriptor for %q, so its response could not be replayed; leave it out of Config.Methods", m.name)
		return m
	}
	if f := d.Input().Fields().ByName(s.keyField); isString(f) {
		m.keyField = f
	}
	id := d.Input().Fields().ByName(defaultKeyField)
	m.hashesID = id != nil && !isString(id) || d.Input().Oneofs().ByName(defaultKeyField) != nil
	m.response, m.fault = protoregistry.GlobalTypes.FindMessageByName(d.Output().FullName())
	return m
}

func isString(f protoreflect.FieldDescriptor) bool {
	return f != nil && f.Kind() == protoreflect.StringKind && !f.IsList()
}

func onlyReads(d protoreflect.MethodDescriptor) bool {
	options, _ := d.Options().(*descriptorpb.MethodOptions)
	return options.GetIdempotencyLevel() == descriptorpb.MethodOptions_NO_SIDE_EFFECTS
}
