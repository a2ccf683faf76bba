// Package identity decides whether a request is the one that a record was made for,
// whichever version of the service or of idemgen made it. It says "different" only
// where it is sure: a client that is refused for good may pay again under a new key.
//
// # The stored hash
//
// The digest of a request is the SHA-256 of:
//
//  1. the byte 1;
//  2. a list of the operation's name and the names of its scopes;
//  3. the hashed fields, as a struct, in the encoding of package reqhash.
//
// Under an RPC interceptor, these fields are hashed:
//
//   - method is the method's full path.
//   - content is the message without its key field and without request_id. It is in the
//     wire format, with its fields in a fixed order.
//   - request_id is that field, in the same form, unless it is a string. It is not in the
//     first list, which downstream keys use.
//
// With WithHashSecret, each digest is stored as the HMAC-SHA-256 of the byte 1 and that
// digest. Without that option, if a stored request holds a secret, it is hashed with a
// secret derived from the sealing key.
//
// A stored hash has these parts. Version 1 has only the version, the name for the secret
// and the first digest.
//
//   - 1 byte: the version.
//   - 3 + 3 bytes: a name for the list of hashed fields, and a name for their types.
//   - 1 byte: flags, which are 1 for a secret, 2 for Validate and 4 for a seed.
//   - 4 bytes, with a secret: a name for the secret.
//   - 32 bytes: the digest after Validate.
//   - 32 + 8 bytes, if Validate changed the request: the digest before Validate, and a
//     check.
//   - 32 bytes, on an unfinished or settled record: the seed of the downstream keys,
//     masked if there is a secret. It is left out if it equals the plain digest.
//
// The names of the list and of the types tell an instance whether it can compare a request
// with the record. If the digests differ and the instance does not know those names, it
// answers 503 instead of key-reused.
//
// If the request holds protobuf messages, three bytes are XORed into the name for the
// types: 12 bits count the fields and enum values that the instance knows, and 12 are a
// checksum of them. The checksum is inverted if the request has unknown fields.
//
// A list has two names: bytes 1 to 3, and bytes 4 to 6, of the SHA-256 of its fields'
// names. A request type that can hold a json.RawMessage uses the second.
//
// The check is the start of a digest of the whole request before Validate, with the fields
// that are not hashed. Without WithHashSecret, it is zero if one of those is set and has
// the name of a secret, such as CVC. Release 163215a stored another check: of the request
// after Validate, without its times and random values. To compare that one, the wrapper
// may call Validate a second time.
//
// The seed is the digest of the request as it was sent, on the operation's first list of
// hashed fields. So neither Validate nor a change of hash= changes a downstream key. It
// uses the encoding of version 2, with two exceptions from version 1: null in a
// json.RawMessage field counts as zero, and a protobuf message other than an Any counts by
// its Go fields. In an Any, and under an RPC interceptor, unknown fields that look like a
// map are sorted too.
package identity
