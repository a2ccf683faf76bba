package protomsg

import (
	"bytes"
	"errors"

	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/identity"
)

var errUnknownFields = errors.New("the request has protobuf fields that this version of the service does not know, and a retry may send those in another order")

// withSchema is the identity of a request that holds protobuf messages. Their bytes depend
// on which fields the reader knows, so the schema is a part of the hash's name for the types.
type withSchema struct {
	*identity.Identity
	schema schema
	lossy  bool // decoding dropped whatever the schema lacks, as it does in JSON
}

// WithSchema implements config.Protobuf.
func (Support) WithSchema(id *identity.Identity, request any) engine.Hash {
	if known := schemaIn(request); known.Size > 0 {
		return withSchema{id, known, false}
	}
	return id
}

// HashOfCall is WithSchema for an RPC call's message, whose decoding may have been lossy.
// unknown says that it holds something that its type does not describe.
func HashOfCall(id *identity.Identity, message any, lossy bool) (hash engine.Hash, unknown bool) {
	known := schemaIn(message)
	return withSchema{id, known, lossy}, known.Unknown
}

// A schema's mark has 12 bits for its size, and then 12 for its sum. It is XORed into
// the name for the types, which in a stored hash follows the version and the list's name.
const (
	markBits = 12
	markMask = 1<<markBits - 1
	shapeAt  = 4
	shapeEnd = 7
)

func (w withSchema) size() uint32 { return min(w.schema.Size, markMask) }

// toggle adds the mark to a hash, or takes it out again.
func (w withSchema) toggle(hash []byte) []byte {
	if len(hash) < shapeEnd || hash[0] != identity.Version {
		return hash
	}
	mark := w.size()<<markBits | w.schema.Sum&markMask
	if w.schema.Unknown {
		mark ^= markMask
	}
	hash = bytes.Clone(hash)
	for i := shapeEnd - 1; i >= shapeAt; i, mark = i-1, mark>>8 {
		hash[i] ^= byte(mark)
	}
	return hash
}

// knewMore reports whether a hash on the same list was made with a larger schema.
func (w withSchema) knewMore(hash []byte) bool {
	own := w.Identity.Stored(false)
	return bytes.HasPrefix(hash, own[:shapeAt]) && uint32(hash[shapeAt]^own[shapeAt])<<4|uint32(hash[shapeAt+1]^own[shapeAt+1])>>4 > w.size()
}

// Stored is [identity.Identity.Stored] with the mark.
func (w withSchema) Stored(withSeed bool) []byte { return w.toggle(w.Identity.Stored(withSeed)) }

// Matches says "different" only if both requests were read in full, with the same schema.
func (w withSchema) Matches(hash []byte) (bool, error) {
	same, err := w.Identity.Matches(w.toggle(hash))
	if errors.Is(err, identity.ErrNewMember) {
		same, err = w.Identity.Matches(hash) // earlier releases made no mark
	}
	switch {
	case same && w.lossy && w.knewMore(hash):
		return false, identity.ErrNewMember
	case !same && err == nil && w.schema.Unknown:
		return false, errUnknownFields
	}
	return same, err
}
