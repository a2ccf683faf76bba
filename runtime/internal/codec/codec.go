// Package codec turns the user's values into bytes and back: request bodies,
// results and the results of steps.
package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
)

// A Codec is one way to write values as JSON.
type Codec interface {
	Marshal(v any) ([]byte, error)
	// Unmarshal loses no digit of a number. If strict, it refuses unknown members.
	Unmarshal(data []byte, v any, strict bool) error
}

// JSON is the codec of encoding/json.
type JSON struct{}

// Marshal implements [Codec].
func (JSON) Marshal(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return data, checkAddresses(reflect.ValueOf(v), 0)
}

// Unmarshal implements [Codec].
func (JSON) Unmarshal(data []byte, v any, strict bool) error {
	d := json.NewDecoder(bytes.NewReader(data))
	if d.UseNumber(); strict {
		d.DisallowUnknownFields()
	}
	err := d.Decode(v)
	if err == nil && len(bytes.TrimLeft(data[d.InputOffset():], " \t\r\n")) > 0 {
		return TrailingError(d.InputOffset())
	}
	return err
}

// A TrailingError is the offset at which data goes on after its value.
type TrailingError int64

func (e TrailingError) Error() string {
	return fmt.Sprintf("more data after its JSON value, which ends at byte %d", int64(e))
}

// Decode reads stored data. No data is the zero value.
func Decode[T any](c Codec, data []byte) (value T, err error) {
	if len(data) == 0 {
		return value, nil
	}
	v := new(T)
	err = c.Unmarshal(data, v, false)
	return *v, err
}
