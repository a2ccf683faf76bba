// Package protomsg hashes, stores and sends protobuf messages. The core does not import
// it: a method that may meet a message is given a [Support].
package protomsg

// Support implements config.Protobuf.
type Support struct{}
