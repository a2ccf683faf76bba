// Package reqhash encodes requests for their hashes. Hashes are stored, so the bytes
// that go into one are a format.
//
// # Encoding in version 1
//
// Each value starts with a tag. Lengths, counts and integers are unsigned varints.
//
//   - nil: "0".
//   - false; true: "f"; "t".
//   - integer: "+" or "-", and the magnitude.
//   - float: "d", and the bits of the float64.
//   - string: "s", the length, and the content.
//   - bytes: "b", the length, and the content.
//   - pointer: "*", and the value.
//   - slice or array: "[", the count, and the values.
//   - map: "m", the count, and the keys and values, sorted by encoded key.
//   - struct: "{", each field that is not zero, sorted by name, and "}".
//   - a field of a struct: ":", its name with its length, and its value; a name looks like
//     "body:amount" or "path:id".
//   - any, json.RawMessage, a marshaller's output: its JSON values, encoded as above, with
//     members sorted by name.
//   - a number in such JSON: "n", and its digits and power of ten, as in "15e-1".
//   - a marshaller's output that is a string; JSON that names a member twice: "j", and its
//     JSON text with its length.
//   - a struct that has other fields and embeds a type with a marshaller: the marshaller's
//     output, and then the struct.
//   - any other interface: "y", the name of the dynamic type, and the value.
//
// # Encoding in version 2
//
// Version 2 differs only for these values:
//
//   - time.Time: in UTC.
//   - a json.RawMessage field that holds null: a field that is not zero, if the list of
//     hashed fields has its second name (see package identity).
//   - a type with a marshaller whose output is not proved: "r"; the output, if the
//     structure had to leave out something that may be data; "r" and the structure with
//     its length.
//   - a Go value in an any, if its JSON would hide a part of it or show a time's zone:
//     "r", and its own encoding with its length.
//   - a protobuf message, or one of its fields: "p", and its wire format with its length.
//   - a gzip or deflate body, under the middleware: its content; from 1 MiB to 32 MiB of
//     content, the SHA-256 of the content.
//
// In a protobuf message, fields are sorted by number and map entries by their bytes, also
// inside an Any.
//
// A marshaller's output is proved to carry the whole value if both of these are true:
//
//   - The output decodes to an equal value. The type's Equal or Cmp decides that, or else
//     the structure does.
//   - That decoded value marshals to the same output.
//
// A value that holds a time, or a map with several entries, is never proved.
//
// The structure of a value is the encoding above, but it includes unexported fields, and
// has the SHA-256 of each pointer's target. It leaves out locks, functions, channels, and
// fields that differ between two decodings of the same text.
package reqhash
