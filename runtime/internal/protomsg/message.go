package protomsg

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

// Where protojson would lose something, a stored message starts with a member that
// holds its wire format.
const (
	wireBeside = codec.OwnPrefix + `wire":"` // protojson follows, without unknown fields
	wireAlone  = codec.OwnPrefix + `only":"` // there is no protojson
)

// The patterns are exact, because an earlier release stored users' members unescaped.
const base64Text = `(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?`

var (
	besideMember = regexp.MustCompile(regexp.QuoteMeta(wireBeside) + base64Text + `",?`)
	aloneObject  = regexp.MustCompile(regexp.QuoteMeta(wireAlone) + base64Text + `"}`)
)

// Public implements [codec.Protobuf].
func (Support) Public(data []byte) ([]byte, error) {
	if aloneObject.Match(data) {
		return nil, errors.New("a message has no protojson form: it has a value out of range, or an Any whose type is not linked")
	}
	return withoutWire(data), nil
}

// AsJSON implements [codec.Protobuf].
func (s Support) AsJSON(c codec.Codec, values map[string]any) map[string]any {
	plain := maps.Clone(values)
	for name, value := range values {
		if _, err := (codec.Codec{}).Marshal(value); !errors.Is(err, codec.ErrNoProtobuf) {
			continue
		}
		data, err := c.Marshal(value)
		if data, publicErr := s.Public(data); err == nil && publicErr == nil {
			plain[name] = json.RawMessage(data)
		}
	}
	return plain
}

func withoutWire(data []byte) []byte {
	if !bytes.Contains(data, []byte(wireBeside)) {
		return data
	}
	return besideMember.ReplaceAllLiteral(data, []byte("{"))
}

func marshalMessage(m protoreflect.Message) ([]byte, error) {
	var compact bytes.Buffer // protojson varies its spacing on purpose
	text, err := protojson.MarshalOptions{AllowPartial: true}.Marshal(m.Interface())
	if err == nil {
		err = json.Compact(&compact, text)
	}
	text = codec.Escape(compact.Bytes())
	members, isObject := bytes.CutPrefix(text, []byte("{"))
	start := wireBeside
	switch {
	case err != nil:
		start, members = wireAlone, []byte("}")
	case !isObject || !hasUnknown(m):
		return text, nil
	case len(members) > 1:
		members = append([]byte(","), members...)
	}
	data, err := wire.Marshal(m.Interface())
	return slices.Concat([]byte(start+base64.StdEncoding.EncodeToString(data)+`"`), members), err
}

func hasUnknown(m protoreflect.Message) (found bool) {
	_ = protorange.Range(m, func(p protopath.Values) error {
		found = found || p.Index(-1).Step.Kind() == protopath.UnknownAccessStep
		return nil
	})
	return found
}

// wireIn returns the wire format that stored data starts with, if it does.
func wireIn(data []byte) (encoded []byte, ok bool) {
	if !bytes.HasPrefix(data, []byte(wireBeside)) && !bytes.HasPrefix(data, []byte(wireAlone)) {
		return nil, false
	}
	encoded, _, _ = bytes.Cut(data[len(wireBeside):], []byte(`"`))
	return encoded, true
}

func unmarshalMessage(data []byte, m proto.Message, mode codec.Mode) error {
	if encoded, ok := wireIn(data); ok && mode&codec.Stored != 0 {
		raw, err := base64.StdEncoding.AppendDecode(nil, encoded)
		return errors.Join(err, proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(raw, m))
	}
	err := unmarshalKnown(data, m)
	if err == nil || mode&codec.Strict != 0 {
		return err
	}
	// DiscardUnknown would pass over what encoding/json wrote, and read an unknown
	// enum value as zero.
	known, err := withoutUnknown(data, m.ProtoReflect().Descriptor())
	if err != nil {
		return err
	}
	return unmarshalKnown(known, m)
}

// unmarshalKnown reads protojson, or else what encoding/json makes of the open API,
// in which earlier releases stored results and took requests.
func unmarshalKnown(data []byte, m proto.Message) error {
	err := protojson.UnmarshalOptions{AllowPartial: true}.Unmarshal(data, m)
	if err == nil || hasOpaque(reflect.TypeOf(m), map[reflect.Type]bool{}) {
		return err
	}
	proto.Reset(m)
	d := json.NewDecoder(bytes.NewReader(data))
	if d.DisallowUnknownFields(); d.Decode(m) != nil {
		return err
	}
	return nil
}

func hasOpaque(t reflect.Type, seen map[reflect.Type]bool) bool {
	if fields.Elem(t) != nil {
		return hasOpaque(t.Elem(), seen)
	}
	if seen[t] || !fields.IsMessage(t) {
		return false
	}
	seen[t] = true
	return slices.ContainsFunc(fields.OfValue(t), func(f fields.Field) bool { return f.Hidden || hasOpaque(f.Type, seen) })
}
