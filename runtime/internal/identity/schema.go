package identity

import (
	"bytes"
	"errors"
	"reflect"

	"github.com/idemgen/idemgen/runtime/internal/fields"
)

var errUnknownFields = errors.New("the request has protobuf fields that this version of the service does not know, and a retry may send those in another order")

// WithSchema is the identity of a request that holds protobuf messages. Their bytes depend
// on which fields the reader knows, so the schema is a part of the hash's name for the types.
type WithSchema struct {
	*Identity
	Schema fields.Schema
	Lossy  bool // decoding dropped whatever the schema lacks, as it does in JSON
}

// A schema's mark has 12 bits for its size, and then 12 for its sum. It is XORed into
// the name for the types, which in a stored hash follows the version and the list's name.
const (
	markBits = 12
	markMask = 1<<markBits - 1
	shapeAt  = 4
	shapeEnd = 7
)

func (w WithSchema) size() uint32 { return min(w.Schema.Size, markMask) }

// toggle adds the mark to a hash, or takes it out again.
func (w WithSchema) toggle(hash []byte) []byte {
	if len(hash) < shapeEnd || hash[0] != version {
		return hash
	}
	mark := w.size()<<markBits | w.Schema.Sum&markMask
	if w.Schema.Unknown {
		mark ^= markMask
	}
	hash = bytes.Clone(hash)
	for i := shapeEnd - 1; i >= shapeAt; i, mark = i-1, mark>>8 {
		hash[i] ^= byte(mark)
	}
	return hash
}

// knewMore reports whether a hash on the same list was made with a larger schema.
func (w WithSchema) knewMore(hash []byte) bool {
	own := w.Identity.Stored(false)
	return bytes.HasPrefix(hash, own[:shapeAt]) && uint32(hash[shapeAt]^own[shapeAt])<<4|uint32(hash[shapeAt+1]^own[shapeAt+1])>>4 > w.size()
}

// Stored is [Identity.Stored] with the mark.
func (w WithSchema) Stored(withSeed bool) []byte { return w.toggle(w.Identity.Stored(withSeed)) }

// Matches says "different" only if both requests were read in full, with the same schema.
func (w WithSchema) Matches(hash []byte) (bool, error) {
	same, err := w.Identity.Matches(w.toggle(hash))
	if errors.Is(err, errNewMember) {
		same, err = w.Identity.Matches(hash) // earlier releases made no mark
	}
	switch {
	case same && w.Lossy && w.knewMore(hash):
		return false, errNewMember
	case !same && err == nil && w.Schema.Unknown:
		return false, errUnknownFields
	}
	return same, err
}

// SeedFrom gives the identity the downstream keys of another request.
func (id *Identity) SeedFrom(request reflect.Value) error {
	other := Identity{Plan: id.Plan}
	defer other.Release()
	_, err := other.Take(request, nil)
	id.seed = other.seed
	return err
}
