package identity

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"slices"
)

// A Secret turns plain digests into keyed ones. The zero value leaves them plain.
type Secret struct{ key, name []byte }

const secretNameSize = 4

// NewSecret returns the secret with that key.
func NewSecret(key []byte) Secret {
	s := Secret{key: bytes.Clone(key)}
	s.name = s.sign([]byte("idemgen secret name"))[:secretNameSize]
	return s
}

// Secrets returns those that an operation reads with; it writes with the first. Each
// sealing key gives one too. That is used if none is given and a stored request holds a
// secret, which its plain hash would let a reader of the store guess.
func Secrets(given []Secret, sealingKeys [][]byte, holdsSecret bool) []Secret {
	all := slices.Clone(given)
	if len(given) == 0 && !holdsSecret {
		all = append(all, Secret{})
	}
	for _, key := range sealingKeys {
		all = append(all, NewSecret(Secret{key: key}.sign([]byte("idemgen hash secret"))))
	}
	return all
}

func (s Secret) sign(data []byte) []byte {
	mac := hmac.New(sha256.New, s.key)
	mac.Write(data)
	return mac.Sum(nil)
}

func (s Secret) apply(d digest) digest {
	if s.key == nil {
		return d
	}
	return digest(s.sign(version1(d)))
}

func (s Secret) check(d digest) check {
	d = s.apply(d)
	return check(d[:])
}

// mask hides a seed, or shows it again. The pad is that of one stored digest.
func (s Secret) mask(seed, stored digest) digest {
	if s.key == nil {
		return seed
	}
	masked := s.sign(slices.Concat([]byte("idemgen seed"), stored[:]))
	subtle.XORBytes(masked, masked, seed[:])
	return digest(masked)
}
