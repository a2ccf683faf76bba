package record

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/runtime/storage"
)

// A Secret turns plain hashes into keyed ones.
type Secret struct{ key, name []byte }

// NewSecret returns the secret with that key.
func NewSecret(key []byte) Secret {
	return Secret{bytes.Clone(key), sign(key, nil, []byte("idemgen secret name"))[:4]}
}

// apply keeps the hash's version in front.
func (s Secret) apply(plain []byte) []byte { return sign(s.key, append(plain[:1:1], s.name...), plain) }

func sign(key, prefix, data []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(data)
	return mac.Sum(prefix)
}

// A Hash is one request's hash, in every form that may have been stored.
type Hash struct {
	Plain   []byte // its first byte is its version
	Secrets []Secret
}

// Stored returns the form to store.
func (h Hash) Stored() []byte {
	if len(h.Secrets) == 0 {
		return h.Plain
	}
	return h.Secrets[0].apply(h.Plain)
}

// Matches fails if it cannot tell. To call that a mismatch would invite the
// client to repeat its request under a new key.
func (h Hash) Matches(r *storage.Record) (bool, error) {
	switch _, err := Peek(r); {
	case err != nil:
		return false, err
	case !bytes.HasPrefix(r.Hash, h.Plain[:1]):
		return false, Unreadable(errNewer)
	case len(r.Hash) == len(h.Plain):
		return bytes.Equal(r.Hash, h.Plain), nil
	}
	for _, s := range h.Secrets {
		if bytes.HasPrefix(r.Hash[1:], s.name) {
			return hmac.Equal(r.Hash, s.apply(h.Plain)), nil
		}
	}
	return false, Unreadable(errors.New("its hash was made with a secret that WithHashSecret was not given"))
}

// DownstreamKey derives the key of one effect of a request. Other systems
// remember these, so it must never change.
func (h Hash) DownstreamKey(id storage.ID, operation, name string) string {
	u := sha256.Sum256(frame("idemgen downstream 1", id.Scope, id.Key, operation, string(h.Plain), name))
	u[6], u[8] = u[6]&0x0f|0x80, u[8]&0x3f|0x80 // version 8, RFC 9562 variant
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:16])
}
