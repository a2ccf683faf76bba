package protomsg

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/idemgen/idemgen/runtime/internal/codec"
)

// described returns the message whose fields are the members of d's JSON object. url
// is its member "@type". It returns nil for a well-known type, which has its own form.
func described(d protoreflect.MessageDescriptor, url string) protoreflect.MessageDescriptor {
	if d != nil && d.FullName() == anyName {
		if t, err := protoregistry.GlobalTypes.FindMessageByURL(url); err == nil {
			d = t.Descriptor()
		}
	}
	if d == nil || d.FullName().Parent() == "google.protobuf" {
		return nil
	}
	return d
}

func fieldsOf(d protoreflect.MessageDescriptor) (all []protoreflect.FieldDescriptor) {
	for i := range d.Fields().Len() {
		all = append(all, d.Fields().Get(i))
	}
	return all
}

// isReserved reports whether a member is an Any's type or an extension.
func isReserved(name string) bool { return name == "@type" || strings.HasPrefix(name, "[") }

// itemOf returns the message that a field holds one or several of, or nil.
func itemOf(f protoreflect.FieldDescriptor) protoreflect.MessageDescriptor {
	if f.IsMap() {
		return f.MapValue().Message()
	}
	return f.Message()
}

// withoutUnknown removes the members that name no field, at every depth.
func withoutUnknown(data []byte, d protoreflect.MessageDescriptor) ([]byte, error) {
	var tree any
	if err := (codec.Codec{}).Unmarshal(data, &tree, 0); err != nil {
		return nil, err
	}
	if err := prune(tree, d); err != nil {
		return nil, err
	}
	return json.Marshal(tree)
}

func prune(tree any, d protoreflect.MessageDescriptor) (err error) {
	members, _ := tree.(map[string]any)
	url, _ := members["@type"].(string)
	if d = described(d, url); d == nil {
		return nil
	}
	all := fieldsOf(d)
	for name, value := range members {
		switch i := slices.IndexFunc(all, func(f protoreflect.FieldDescriptor) bool { return member(f).IsCalled(name) }); {
		case strings.HasPrefix(name, "XXX_"):
			return errors.New("an Opaque message was written by encoding/json, which left out its content")
		case i >= 0:
			for _, item := range items(value, all[i]) {
				err = errors.Join(err, prune(item, itemOf(all[i])))
			}
		case !isReserved(name):
			delete(members, name)
		}
	}
	return err
}

func items(value any, f protoreflect.FieldDescriptor) []any {
	if entries, _ := value.(map[string]any); f.IsMap() {
		return slices.Collect(maps.Values(entries))
	}
	if list, _ := value.([]any); f.IsList() {
		return list
	}
	return []any{value}
}

func member(f protoreflect.FieldDescriptor) codec.Member {
	return codec.Member{Names: []string{f.JSONName(), string(f.Name())}}
}

// CheckRenames implements [codec.Protobuf].
func (Support) CheckRenames(c codec.Codec, data []byte, message any) error {
	if _, ok := wireIn(data); ok {
		return nil // its fields go by number
	}
	return checkRenames(c, data, reflected(message).Descriptor())
}

func checkRenames(c codec.Codec, data []byte, d protoreflect.MessageDescriptor) error {
	var stored map[string]json.RawMessage
	var url string
	_ = json.Unmarshal(data, &stored) // any other value has no members
	_ = json.Unmarshal(stored["@type"], &url)
	if d = described(d, url); d == nil || stored == nil {
		return nil
	}
	members := []codec.Member{{Names: []string{"@type"}, Fits: func([]byte) bool { return false }, Check: func([]byte) error { return nil }}}
	for _, f := range fieldsOf(d) {
		m := member(f)
		m.Check = func(data []byte) error {
			check := func(item []byte) error { return checkRenames(c, item, itemOf(f)) }
			if f.IsList() || f.IsMap() {
				return codec.CheckItems(data, check)
			}
			return check(data)
		}
		m.Fits = func(data []byte) bool {
			one, _ := json.Marshal(map[string]json.RawMessage{f.JSONName(): data}) // data is valid
			return unmarshalMessage(one, dynamicpb.NewMessage(d), codec.Stored) == nil
		}
		members = append(members, m)
	}
	return c.CheckObject(data, members)
}
