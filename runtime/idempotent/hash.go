package idempotent

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/runtime/internal/reqhash"
)

const minSecretSize = 16

var (
	errNewerFormat = errors.New("it is in the format of a newer release; upgrade idemgen")
	errOtherSecret = errors.New("its hash was made with a secret that WithHashSecret was not given")
)

// A hashSecret turns plain hashes into keyed ones.
type hashSecret struct {
	key    []byte
	prefix []byte // the format version, and four bytes that name the secret
}

func (s hashSecret) sign(plain []byte) []byte {
	mac := hmac.New(sha256.New, s.key)
	mac.Write(plain)
	return mac.Sum(bytes.Clone(s.prefix))
}

// A requestHash is one request's hash, in every form that may have been stored.
type requestHash struct {
	plain   []byte
	secrets []hashSecret
}

// current returns the form to store.
func (h requestHash) current() []byte {
	if len(h.secrets) == 0 {
		return h.plain
	}
	return h.secrets[0].sign(h.plain)
}

// matches fails if it cannot tell. To call that a mismatch would invite the
// client to repeat its request under a new key.
func (h requestHash) matches(stored []byte) (bool, error) {
	if len(stored) == 0 || stored[0] != reqhash.Version {
		return false, errNewerFormat
	}
	if len(stored) == len(h.plain) {
		return bytes.Equal(stored, h.plain), nil
	}
	for _, s := range h.secrets {
		if bytes.HasPrefix(stored, s.prefix) {
			return hmac.Equal(stored, s.sign(h.plain)), nil
		}
	}
	return false, errOtherSecret
}

// WithHashSecret stores request hashes as HMACs, so that someone who reads the
// store cannot confirm a guess at a request, such as a card number. New hashes
// use secret; stored ones may use any of others, or no secret. A retry whose
// stored hash needs a secret that is missing gives [ErrUnavailable]. Each secret
// has at least 16 bytes.
func WithHashSecret(secret []byte, others ...[]byte) Option {
	return func(c *config) error {
		c.hashSecrets = nil
		for _, key := range append([][]byte{secret}, others...) {
			if len(key) < minSecretSize {
				return fmt.Errorf("WithHashSecret: a secret has %d bytes, and needs at least %d", len(key), minSecretSize)
			}
			s := hashSecret{key: bytes.Clone(key)}
			s.prefix = append([]byte{reqhash.Version}, s.sign([]byte("idemgen secret name"))[:4]...)
			c.hashSecrets = append(c.hashSecrets, s)
		}
		return nil
	}
}
