package protobuf

import (
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/config"
	"github.com/idemgen/idemgen/runtime/internal/protomsg"
)

// Support is what generated code gives to a method that may meet a message.
func Support() config.Protobuf { return protomsg.Support{} }

// WithSupport lets every method of a wrapper use messages, also where the generator
// cannot see them. Without support, a message is an error.
func WithSupport() idempotent.Option {
	return func(c *config.Config[idempotent.Access, idempotent.Event]) error {
		c.Protobuf = Support()
		return nil
	}
}
