package idempotent

import (
	"bytes"
	"fmt"

	"github.com/idemgen/idemgen/runtime/internal/identity"
	"github.com/idemgen/idemgen/runtime/internal/record"
)

const minSecretSize = 16

// WithSealing encrypts stored responses, their headers and step results, with
// 32-byte keys. Records are sealed with key, and opened with it or any of others.
// A record that no key opens gives [ErrUnavailable], and never runs again.
// Records stored before sealing was turned on still replay.
func WithSealing(key []byte, others ...[]byte) Option {
	return func(c *settings) error {
		c.Engine.Keys = nil
		for _, k := range append([][]byte{key}, others...) {
			if len(k) != record.KeySize {
				return fmt.Errorf("WithSealing: a key has %d bytes, and needs %d", len(k), record.KeySize)
			}
			c.Engine.Keys = append(c.Engine.Keys, bytes.Clone(k))
		}
		return nil
	}
}

// WithHashSecret stores request hashes as HMACs, so that someone who reads the
// store cannot confirm a guess at a request, such as a card number. New hashes
// use secret; stored ones may use any of others, or no secret. A retry whose
// stored hash needs a secret that is missing gives [ErrUnavailable]. Each secret
// has at least 16 bytes.
func WithHashSecret(secret []byte, others ...[]byte) Option {
	return func(c *settings) error {
		c.HashSecrets = nil
		for _, key := range append([][]byte{secret}, others...) {
			if len(key) < minSecretSize {
				return fmt.Errorf("WithHashSecret: a secret has %d bytes, and needs at least %d", len(key), minSecretSize)
			}
			c.HashSecrets = append(c.HashSecrets, identity.NewSecret(key))
		}
		return nil
	}
}
