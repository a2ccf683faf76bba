package bind

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

const jsonSpace = " \t\r\n"

var byteOrderMark = []byte("\uFEFF")

// ErrMalformed marks a body that no version of a service could read.
var ErrMalformed = errors.New("the body is not valid")

// Ignores reports whether body has a member that a t does not.
func (b *Binder) Ignores(t reflect.Type, body []byte) bool {
	strict := Binder{codec: b.codec, mode: codec.Strict}
	return strict.decodeBody(reflect.New(t), body) != nil
}

func (b *Binder) decodeBody(dst reflect.Value, body []byte) error {
	body = bytes.TrimPrefix(body, byteOrderMark)
	if len(bytes.TrimLeft(body, jsonSpace)) == 0 {
		return nil
	}
	if !utf8.Valid(body) {
		return fmt.Errorf("%w UTF-8", ErrMalformed)
	}
	if err := b.codec.Unmarshal(body, dst.Interface(), b.mode); err != nil {
		return b.explain(err, dst.Type().Elem(), body)
	}
	return nil
}

// explain rewrites a decoding error in the terms of the client, who knows JSON
// members and not Go types.
func (b *Binder) explain(err error, t reflect.Type, body []byte) error {
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%w JSON at byte %d: %w", ErrMalformed, e.Offset, e)
	}
	if errors.Is(err, codec.ErrTrailing) {
		return fmt.Errorf("%w JSON: it has %w", ErrMalformed, err)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w JSON: it ends too soon", ErrMalformed)
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if e.Field == "" {
			return fmt.Errorf("the body: expected %s, got %.40s", expected(e.Type), e.Value)
		}
		return fmt.Errorf("member %q: expected %s, got %.40s", e.Field, expected(e.Type), e.Value)
	}
	if name, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return fmt.Errorf("unknown member %.200s", name)
	}
	return fmt.Errorf("%s: %.200s", b.culprit(t, body), strings.TrimPrefix(err.Error(), "json: "))
}

// culprit finds the member that fails on its own, because the error of a
// type's own unmarshaller does not say where the value stood.
func (b *Binder) culprit(t reflect.Type, body []byte) string {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(body, &members) // what is not an object has no member to blame
	for _, f := range fields.OfRequest(t) {
		if raw, ok := members[f.Name]; ok && f.Proto == "" && b.codec.Unmarshal(raw, reflect.New(f.Type).Interface(), b.mode) != nil {
			return fmt.Sprintf("member %q", f.Name)
		}
	}
	return "the body"
}

func expected(t reflect.Type) string {
	t = fields.Deref(t)
	zero := reflect.Zero(t)
	switch kind := t.Kind(); {
	case kind == reflect.String, reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "a string"
	case kind == reflect.Bool:
		return "true or false"
	case zero.CanInt():
		return fmt.Sprintf("an integer that fits %d bits", t.Bits())
	case zero.CanUint():
		return fmt.Sprintf("a non-negative integer that fits %d bits", t.Bits())
	case zero.CanFloat():
		return "a number"
	case kind == reflect.Slice, kind == reflect.Array:
		return "an array"
	}
	return "an object"
}
