package protomsg

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/idemgen/idemgen/internal/typerule"
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

var rawType = reflect.TypeFor[json.RawMessage]()

// An outline is a Go type with raw JSON in place of each part that may hold a message.
// encoding/json handles the outline, and the codec each such part.
type outline struct {
	t       reflect.Type
	members []fields.Member // of the original struct, for each field of t
	err     error
}

var outlines fields.Cache[*outline]

func newOutline(t reflect.Type) *outline {
	switch t.Kind() {
	case reflect.Struct:
		return structOutline(t)
	case reflect.Map:
		return &outline{t: reflect.MapOf(t.Key(), rawType)}
	}
	return &outline{t: reflect.SliceOf(rawType)}
}

func structOutline(t reflect.Type) *outline {
	o := &outline{members: typerule.Members(fields.Type{Type: t})}
	var all []reflect.StructField
	for i, m := range o.members {
		_, options, _ := strings.Cut(m.Tag.Get("json"), ",")
		tag := "json:" + strconv.Quote(m.MemberName()+","+options)
		f := reflect.StructField{Name: "F" + strconv.Itoa(i), Type: m.Type.Type, Tag: reflect.StructTag(tag)}
		if codec.MayHoldMessage(m.Type.Type) {
			f.Type = rawType
		}
		all = append(all, f)
	}
	for _, f := range typerule.Expand(fields.Type{Type: t}, func(f fields.Member) bool { return f.Embeds }) {
		if f.EmbedsClosedMessage() {
			o.err = fmt.Errorf("%s embeds the message %s; give the field a name", t, f.Name)
		}
	}
	o.t = reflect.StructOf(all)
	return o
}

// Marshal writes v, in which the codec has found a message.
func (Support) Marshal(c codec.Codec, v reflect.Value) ([]byte, error) {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if fields.IsMessage(v.Type()) {
		return marshalMessage(reflected(fields.Addr(v).Interface()))
	}
	o := outlines.Get(v.Type(), newOutline)
	out, err := reflect.New(o.t).Elem(), o.err
	raw := func(part reflect.Value) reflect.Value {
		var data json.RawMessage // nil is null, or left out by its tag
		if err == nil && (!part.IsZero() || part.Kind() == reflect.Struct || part.Kind() == reflect.Array) {
			data, err = c.Marshal(fields.Addr(part).Interface())
		}
		if part.Kind() == reflect.Interface { // it is read back as plain JSON
			data = withoutWire(data)
		}
		return reflect.ValueOf(json.RawMessage(bytes.ReplaceAll(data, []byte(codec.OwnPrefix), placeholder)))
	}
	switch v.Kind() {
	case reflect.Struct:
		for i, m := range o.members {
			if part := reach(v, m.Index, false); part.IsValid() && m.Type.Type != out.Field(i).Type() {
				out.Field(i).Set(raw(part))
			} else if part.IsValid() {
				out.Field(i).Set(part)
			}
		}
	case reflect.Map:
		out.Set(reflect.MakeMap(o.t))
		for key, item := range v.Seq2() {
			out.SetMapIndex(key, raw(item))
		}
	default:
		for i := range v.Len() {
			out.Set(reflect.Append(out, raw(v.Index(i))))
		}
	}
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(out.Addr().Interface())
	return bytes.ReplaceAll(codec.Escape(data), placeholder, []byte(codec.OwnPrefix)), err
}

// placeholder stands for [codec.OwnPrefix] in the parts of a value while the rest is
// escaped. It never leaves Marshal, so no data can hold it.
var placeholder = []byte(`{"` + rand.Text())

// reach returns a member of the struct v. If an embedded pointer on the way is nil, it
// allocates that or returns an invalid value.
func reach(v reflect.Value, index []int, allocate bool) reflect.Value {
	for _, i := range index {
		if v.Kind() == reflect.Pointer && v.IsNil() {
			if !allocate {
				return reflect.Value{}
			}
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = fields.Open(reflect.Indirect(v), i)
	}
	return v
}

// Unmarshal fills v, whose type holds a message, from valid JSON.
func (s Support) Unmarshal(c codec.Codec, data []byte, v reflect.Value, mode codec.Mode) error {
	switch t := v.Type(); {
	case string(bytes.TrimSpace(data)) == "null":
		return nil
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		return s.Unmarshal(c, data, v.Elem(), mode)
	case fields.IsMessage(t):
		return unmarshalMessage(data, reflected(v.Addr().Interface()).Interface(), mode)
	case fields.Unmarshals(t):
		return json.Unmarshal(data, v.Addr().Interface())
	}
	o := outlines.Get(v.Type(), newOutline)
	in := reflect.New(o.t)
	if err := cmp.Or(o.err, c.Unmarshal(data, in.Interface(), mode)); err != nil {
		return err
	}
	return o.fill(v, in.Elem(), func(raw, part reflect.Value) error { return c.Unmarshal(raw.Bytes(), part.Addr().Interface(), mode) })
}

func (o *outline) fill(v, in reflect.Value, decode func(raw, part reflect.Value) error) (err error) {
	switch t := v.Type(); t.Kind() {
	case reflect.Struct:
		for i, m := range o.members {
			switch from := in.Field(i); {
			case from.IsZero():
			case from.Type() == m.Type.Type:
				reach(v, m.Index, true).Set(from)
			default:
				err = cmp.Or(err, decode(from, reach(v, m.Index, true)))
			}
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(t))
		for key, raw := range in.Seq2() {
			item := reflect.New(t.Elem()).Elem()
			err = cmp.Or(err, decode(raw, item))
			v.SetMapIndex(key, item)
		}
	default:
		if t.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(t, in.Len(), in.Len()))
		}
		for i := range min(v.Len(), in.Len()) {
			err = cmp.Or(err, decode(in.Index(i), v.Index(i)))
		}
	}
	return err
}
