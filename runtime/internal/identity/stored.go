package identity

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/idemgen/idemgen/runtime/internal/reqhash"
)

type (
	digest = [sha256.Size]byte
	check  = [8]byte // the start of a digest
)

// version1 returns a digest as the first release stored it.
func version1(d digest) []byte { return append([]byte{1}, d[:]...) }

// The flags of a stored hash, which say what parts it has.
const (
	isKeyed = 1 << iota
	hasBefore
	hasSeed
	allFlags = 1<<iota - 1
)

// Version is the first byte of a hash.
const Version = 2

var errNewer = errors.New("its hash is in the format of a newer release; upgrade idemgen")

// A stored hash is a record's, taken apart. The package comment gives the layout.
type stored struct {
	version  byte
	contract reqhash.Contract
	flags    byte
	secret   Secret
	after    digest // of the request after Validate
	before   digest // and before it
	check    check  // of all its fields before Validate, hashed or not
	seed     digest // of downstream keys, if that is not the plain form of after
}

func (s *stored) bytes() []byte {
	b := append(append(make([]byte, 0, 48), Version), s.contract.List[:]...)
	b = append(append(b, s.contract.Shape[:]...), s.flags)
	b = append(append(b, s.secret.name...), s.after[:]...)
	if s.flags&hasBefore != 0 {
		b = append(append(b, s.before[:]...), s.check[:]...)
	}
	if s.flags&hasSeed != 0 {
		b = append(b, s.seed[:]...)
	}
	return b
}

func parse(b []byte, secrets []Secret) (s stored, err error) {
	short := false
	take := func(dst []byte) {
		n := copy(dst, b)
		b, short = b[n:], short || n < len(dst)
	}
	var head [1]byte
	take(head[:])
	if s.version = head[0]; s.version == Version {
		take(s.contract.List[:])
		take(s.contract.Shape[:])
		take(head[:])
		s.flags = head[0]
	} else if len(b) > sha256.Size {
		s.flags = isKeyed
	}
	var name [secretNameSize]byte
	if s.flags&isKeyed != 0 {
		take(name[:])
	}
	take(s.after[:])
	if s.before = s.after; s.flags&hasBefore != 0 {
		take(s.before[:])
		take(s.check[:])
	}
	if s.flags&hasSeed != 0 {
		take(s.seed[:])
	}
	switch i := slices.IndexFunc(secrets, func(secret Secret) bool { return bytes.Equal(secret.name, name[:]) }); {
	case s.version == 0 || s.version > Version || s.flags > allFlags || short || len(b) > 0:
		return s, errNewer
	case s.flags&isKeyed == 0:
	case i < 0:
		return s, errors.New("its hash was made with a secret or sealing key that is missing; give the old one to WithHashSecret or WithSealing again")
	default:
		s.secret = secrets[i]
	}
	return s, nil
}
