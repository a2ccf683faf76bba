package contract

import "strings"

// ProtoOption returns the value of an option, such as json=, in the field's protobuf tag.
func (f Field) ProtoOption(name string) string {
	_, rest, _ := strings.Cut(f.Tag.Get("protobuf"), ","+name+"=")
	value, _, _ := strings.Cut(rest, ",")
	return value
}

// ProtoName returns the name of the protobuf field or oneof that f holds, or "".
func (f Field) ProtoName() string { return f.ProtoOption("name") + f.Tag.Get("protobuf_oneof") }

// HiddenName returns the field's Go name. For a field of an Opaque message, which is
// hidden, that is its name in the open API.
func (f Field) HiddenName() (name string, hidden bool) {
	if name, ok := strings.CutPrefix(f.Name, "xxx_hidden_"); ok && f.ProtoName() != "" {
		return name, true
	}
	return f.Name, false
}

// NeedsProtobuf reports whether encoding/json cannot restore this field of a message.
func (f Field) NeedsProtobuf() bool {
	_, hidden := f.HiddenName()
	return hidden || f.Tag.Get("protobuf_oneof") != ""
}

// IsBookkeeping reports whether this field of a message is exported but holds no data.
func (f Field) IsBookkeeping() bool { return strings.HasPrefix(f.Name, "XXX_") }
