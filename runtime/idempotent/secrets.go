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
//
// It also encrypts a stored request. The constructor requires sealing if such a request
// has, at any depth, a field that is named like a secret (Password, CVC, card_number), an
// http.Header, or a header such as Authorization or Cookie. The request's hash is then
// keyed from the sealing key, so nobody can confirm a guess at that field. Without
// sealing, an erased request stays readable for some time in the database's log, free
// pages and backups.
//
// The rest of this comment also holds for the secrets of [WithHashSecret].
//
// Warning: Do not destroy an old key or secret while a record still needs it. Retries of
// that record get 503 until you put it back, and the method never runs again for them.
// Unresolved records never expire, so waiting for ttl is not enough.
//
// To change a key or a secret, make three deploys. Finish each on every instance before
// you start the next.
//
//   - Deploy 1: pass old, new, so that every instance can read what the next deploy
//     writes.
//   - Deploy 2: pass new, old, so that new records use the new one.
//   - Deploy 3: pass new, so that you can destroy the old one.
//
// Before deploy 3, wait until all of these are true:
//
//   - The longest ttl has passed since deploy 2.
//   - No record from before deploy 2 is unresolved.
//   - Another ttl has passed since the last such record finished, by itself or because you
//     settled it. It keeps its old hash, which may depend on the old sealing key.
//
// Give idemctl the same sealing keys as the service.
//
// When you first turn on either option, older records still replay. During that one
// deploy, an instance without the option answers 503 to a retry if an instance with the
// option stored the record.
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
//
// To change a secret, follow the steps under [WithSealing].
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
