package reqhash

import (
	"bytes"
	"crypto/sha256"
	"slices"
)

// An Encoding is a request at one moment, from which the digest for any of the
// plan's lists can be taken, whatever becomes of the request.
type Encoding struct {
	state
	plan        *Plan
	ends        []int // of each member in the buffer
	hasUnhashed bool
}

func (e *Encoding) member(i int) []byte {
	if i == 0 {
		return e.buf[len(e.plan.prefix):e.ends[0]]
	}
	return e.buf[e.ends[i-1]:e.ends[i]]
}

// Sum returns the digest of the fields of l.
func (e *Encoding) Sum(l *List) [sha256.Size]byte {
	if !slices.Contains(l.hashed, false) {
		return sha256.Sum256(e.buf)
	}
	h := sha256.New()
	h.Write(e.plan.prefix)
	for i, hashed := range l.hashed {
		if hashed {
			h.Write(e.member(i))
		}
	}
	h.Write(e.buf[e.ends[len(e.ends)-1]:])
	return [sha256.Size]byte(h.Sum(nil))
}

// Shared returns the current list without the members in which the two differ.
func (e *Encoding) Shared(other *Encoding) *List {
	l := &List{hashed: slices.Clone(e.plan.Current().hashed)}
	for i := range l.hashed {
		l.hashed[i] = l.hashed[i] && bytes.Equal(e.member(i), other.member(i))
	}
	return l
}

// HasNewer reports whether a field is set that is hashed now, and that the request
// did not have when l was current.
func (e *Encoding) HasNewer(l *List) bool {
	for i, newer := range l.newer {
		if newer && len(e.member(i)) > 0 {
			return true
		}
	}
	return false
}

// HasUnhashed reports whether a field is set that hash= leaves out.
func (e *Encoding) HasUnhashed() bool { return e.hasUnhashed }

// DiffersFromLegacy reports whether the [Legacy] mode may give other bytes.
func (e *Encoding) DiffersFromLegacy() bool { return e.diverged }

// Len is greater for a request in which more is set.
func (e *Encoding) Len() int { return len(e.buf) }

// Times counts the values of time.Time that are not zero.
func (e *Encoding) Times() int { return e.times }

// Equal reports whether the two are of the same request.
func (e *Encoding) Equal(other *Encoding) bool { return bytes.Equal(e.buf, other.buf) }

// Release frees e, which may be nil, for another request.
func (e *Encoding) Release() {
	if e != nil {
		e.plan.encodings.Put(e)
	}
}
