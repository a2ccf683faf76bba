// Package protobuf lets idemgen hash and store protobuf messages by their content, and
// send them as protojson. A service without messages does not link it.
//
// Generated code and the RPC interceptors use it by themselves. The middleware and
// [idempotent.Settle] need [WithSupport] before they can store a message.
//
// # Messages in annotated methods and steps
//
// Messages of the open and the Opaque API are hashed and stored by their content. That
// includes oneof, maps, Any, the well-known types and unknown fields. A message may also
// be inside a Go struct.
//
// Warning: These results are stored under the names of their fields and enum values. Do
// not rename them while records exist.
//
//   - In an option, name a field as its getter does, without Get: keyfield=RequestId,
//     hash=Amount,Item.Sku. Name a oneof as a whole.
//   - A routed method and its typed client read and write protojson. The method also reads
//     a message of the open API in the form that encoding/json gives it.
//   - Unknown fields reach a direct caller, but not an HTTP client.
//   - A result with an Any whose type is not linked has no protojson form, so HTTP answers
//     500.
//   - In a Go struct, give a message a field name. An embedded message that is Opaque or
//     has a oneof is an error.
//
// The generator finds messages in a method's request, result and steps. For one that it
// cannot see, pass [WithSupport] to the constructor. Without support, a message is an
// error.
package protobuf
