package record

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"errors"

	"github.com/idemgen/idemgen/runtime/storage"
)

const (
	// KeySize is the length of a sealing key in bytes.
	KeySize      = 32
	sealOverhead = 12 + 16 // a nonce and a tag
)

// Keys are the key that seals, followed by those that only open. With none,
// records are stored in clear.
type Keys [][]byte

// place names one part of one record, to bind what is sealed to it.
func place(part string, id storage.ID, r *storage.Record) []byte {
	return frame("idemgen seal 1", part, id.Scope, id.Key, r.Operation, string(r.Hash))
}

func (k Keys) seal(place, data []byte) []byte {
	return cipherFor(k[0], place).Seal(nil, nil, data, nil)
}

func (k Keys) open(place, sealed []byte) ([]byte, error) {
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
