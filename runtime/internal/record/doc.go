// Package record is the stored form of a call: what goes into a record's body and
// detail, and how that is sealed.
//
// # Body and detail
//
// body holds:
//
//   - for a failure, its Problem;
//   - for a protobuf message that protojson cannot hold whole, a first member
//     @idemgen.wire or @idemgen.only, with its wire format in base64. Where your own data
//     has such a member, its @ is written as \u0040;
//   - under an RPC interceptor, a zero byte and then the response in the protobuf wire
//     format, or JSON if an operator settled it;
//   - with rebuild=, the reference to the result;
//   - with unknown=resume or async=true, the request, until there is an answer.
//
// If PostgreSQL has lz4, it compresses a large body with it.
//
// detail holds the response's headers, the finished steps with the names of the steps
// inside each, and the reason given when the record was settled. While the record is
// unresolved, it also holds the number of attempts and the last error, shortened. A
// settled record keeps its steps there, and its stored request as asked.
//
// # Versions
//
// The version of a record is v in detail, or 1 if v is absent. Version 2 adds the queued
// state, the stored request, and the details of an unresolved record's attempts. [Content]
// lists the members. Both versions use the same schema.
//
// If an instance finds a record in a newer format, or in a state that it does not
// recognise, it answers 503. It never runs that request again.
//
// # Sealing
//
// WithSealing encrypts, or seals, these parts of a record: body, and the headers, steps,
// last error and trace in detail. The other columns are not encrypted.
//
// Each part is stored as a random nonce and AES-256-GCM ciphertext. The cipher's key is an
// HMAC-SHA-256 under your key. Its input is the name of the part, and the record's scope,
// key, operation and hash. So a sealed part cannot be opened if it is copied to another
// place.
package record
