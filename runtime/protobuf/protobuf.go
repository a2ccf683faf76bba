// Package protobuf lets idemgen hash and store protobuf messages by their content, and
// send them as protojson. It has no API: importing it is enough.
//
// Generated code imports it if a method's request or result holds a message. Import it
// yourself if messages appear only as the results of steps, or inside an interface:
//
//	import _ "github.com/idemgen/idemgen/runtime/protobuf"
//
// Without it, a message is an error.
package protobuf

import (
	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/fields"
)

type support struct{}

// A step, a settlement and a client have no wrapper that could be given this.
func init() { fields.Protobuf, codec.Protobuf = support{}, support{} } //nolint:gochecknoinits // see above
