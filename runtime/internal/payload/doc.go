// Package payload stores a request so that it comes back exactly, in any version of
// the service that still has its fields.
//
// # The format
//
// With unknown=resume or async=true, body holds the request until the record is finished.
// The request is stored as it was after Validate. The format is the byte 1, which is its
// version, and then the request as a struct.
//
//   - the zero value of any type: "0".
//   - true: "t".
//   - integer, string, bytes, pointer, slice, array: as in package reqhash.
//   - float: "d", and the eight bytes of the float64, big-endian.
//   - map: "m", the count, and the keys and values.
//   - struct: "{", each field that is not zero, and "}".
//   - a field of a struct: ":", its name with its length, and its value; a name looks like
//     amount or path:id.
//   - time.Time: "T"; the seconds, nanoseconds and zone offset as signed varints; the
//     names of the zone and the location as strings.
//   - any: "y", the type, and the value.
//   - the type in an any: its number in dynamic.go; or "*", "[" or "m", and the types of
//     its parts.
//   - a protobuf message: "p", and the form in which a result is stored, with its length.
//   - a struct that cannot be stored by its fields: "B", "G", "X" or "J", and its binary,
//     gob, text or JSON form with its length.
//
// The last kind of struct uses the first of those four forms that decodes to an equal
// value.
//
// Some fields have special names:
//
//   - A json:"-" field has its Go name.
//   - The name of a shadowed field ends in a space and its Go path.
//   - An embedded pointer to a zero struct is named embedded: and its Go name.
//
// The machine that reads a time may lack the time's location, or have another offset for
// it. It then gets the time in a fixed zone, with the same clock reading.
//
// After a deploy, the request's type may no longer have a stored field, or the stored
// value may not fit the field's new type. Reading the request then fails with an error
// that names the field. The record is left for an instance that can read it. When its ttl
// has passed, it is held for a person.
package payload
