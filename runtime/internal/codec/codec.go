// Package codec turns the user's values into JSON and back: request bodies,
// results and the results of steps.
package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// A Codec uses encoding/json, and protojson for protobuf messages.
type Codec struct {
	Dropped  []string // members that were removed on purpose, which stored data may have
	Protobuf Protobuf // nil makes a message an error
}

// A Mode says how to read. The zero value ignores unknown members.
type Mode int

// The flags of a Mode.
const (
	Strict Mode = 1 << iota // refuse unknown members
	Stored                  // Marshal wrote the data
)

// Marshal returns the form of v that is stored. Pass it to [Codec.Public] before it is sent.
func (c Codec) Marshal(v any) ([]byte, error) {
	var found finding
	switch found.dynamic(v, 0); {
	case found.err != nil:
		return nil, found.err
	case found.message != nil && c.Protobuf == nil:
		return nil, c.Supports(found.message)
	case found.message != nil:
		return c.Protobuf.Marshal(c, reflect.ValueOf(v))
	}
	data, err := json.Marshal(v)
	return Escape(data), err
}

// Unmarshal fills what v points to, and loses no digit of a number.
func (c Codec) Unmarshal(data []byte, v any, mode Mode) error {
	if traits := traitsOf(reflect.TypeOf(v)); traits.message != nil {
		if err := cmp.Or(c.Unmarshal(data, new(json.RawMessage), mode), c.Supports(reflect.TypeOf(v))); err != nil {
			return err
		}
		return c.Protobuf.Unmarshal(c, data, reflect.ValueOf(v).Elem(), mode)
	}
	d := json.NewDecoder(bytes.NewReader(data))
	if d.UseNumber(); mode&Strict != 0 {
		d.DisallowUnknownFields()
	}
	err := d.Decode(v)
	if err == nil && len(bytes.TrimLeft(data[d.InputOffset():], " \t\r\n")) > 0 {
		return fmt.Errorf("%w, which ends at byte %d", ErrTrailing, d.InputOffset())
	}
	return err
}

// ErrTrailing is in the error for data that goes on after its value.
var ErrTrailing = errors.New("more data after its JSON value")

// DecodeOwn reads what this process has just marshalled. No data is the zero value.
func DecodeOwn[T any](c Codec, data []byte) (T, error) { return decode[T](c, data, Stored) }

// Decode reads stored data, which another version of the service may have written.
// It fails if a member seems to have been renamed, since its value would be lost.
func Decode[T any](c Codec, data []byte) (T, error) {
	value, err := decode[T](c, data, Stored|Strict)
	if err == nil {
		return value, nil
	}
	if value, err = decode[T](c, data, Stored); err == nil {
		err = c.checkRenames(data, reflect.TypeFor[T]())
	}
	if err != nil {
		return *new(T), err
	}
	return value, nil
}

func decode[T any](c Codec, data []byte, mode Mode) (value T, err error) {
	if len(data) == 0 {
		return value, nil
	}
	v := new(T)
	err = c.Unmarshal(data, v, mode)
	return *v, err
}
