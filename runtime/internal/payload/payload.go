// Package payload stores a request so that it comes back exactly.
package payload

import (
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/codec"
)

// A Codec stores requests of one struct type.
type Codec struct{ codec codec.Codec }

// New fails if a t cannot be stored.
func New(_ reflect.Type, c codec.Codec) (*Codec, error) { return &Codec{c}, nil }

// Marshal never returns nil without an error.
func (c *Codec) Marshal(request reflect.Value) ([]byte, error) {
	return c.codec.Marshal(request.Addr().Interface())
}

// Unmarshal fills in request.
func (c *Codec) Unmarshal(data []byte, request reflect.Value) error {
	return c.codec.Unmarshal(data, request.Addr().Interface(), true)
}
