// Package seal encrypts stored data with AES-256-GCM.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
)

// KeySize is the length of a key in bytes.
const KeySize = 32

// Overhead is what sealing adds: a nonce and a tag.
const Overhead = 12 + 16

// Keys are the key that seals, followed by those that only open.
type Keys [][]byte

// Seal encrypts data for one place, and for no other.
func (k Keys) Seal(place, data []byte) []byte {
	return cipherFor(k[0], place).Seal(nil, nil, data, nil)
}

// Open decrypts what Seal returned for the same place.
func (k Keys) Open(place, sealed []byte) ([]byte, error) {
	for _, key := range k {
		if data, err := cipherFor(key, place).Open(nil, nil, sealed, nil); err == nil {
			return data, nil
		}
	}
	return nil, errors.New("it is sealed, and no key given to WithSealing opens it")
}

// cipherFor derives a key for each place. That binds the data to it, and lifts
// GCM's limit on how many random nonces one key may see.
func cipherFor(key, place []byte) cipher.AEAD {
	mac := hmac.New(sha256.New, key)
	mac.Write(place)
	// Neither can fail, with a 32-byte key and an AES block.
	block, _ := aes.NewCipher(mac.Sum(nil))
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}
