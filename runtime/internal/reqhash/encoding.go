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
	aside       state // the fields that are not hashed, in the Whole mode
	plan        *Plan
	bounds      []int // in the buffer: where the prefix ends, and then each member
	hasUnhashed bool
}

func (e *Encoding) member(i int) []byte { return e.buf[e.bounds[i]:e.bounds[i+1]] }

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
	h.Write(e.buf[e.bounds[len(l.hashed)]:])
	return [sha256.Size]byte(h.Sum(nil))
}

// Shared returns list without the members in which the two differ.
func (e *Encoding) Shared(other *Encoding, list *List) *List {
	l := &List{hashed: slices.Clone(list.hashed)}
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

// Rest returns the encoding of the fields that are not hashed. Only the [Whole] mode has one.
func (e *Encoding) Rest() ([]byte, error) { return e.aside.buf, e.aside.err }

// RestHasSecret reports whether one of those fields is set and has the name of a secret.
func (e *Encoding) RestHasSecret() bool { return e.aside.hasSecret }

// DiffersIn reports whether mode may give other bytes, if the mode before it gave these.
func (e *Encoding) DiffersIn(mode Mode) bool {
	if mode == NullBlind {
		return e.hasNull
	}
	return e.diverged && (mode != Downstream || e.plan.mayHoldMessage)
}

// Equal reports whether the two are of the same request.
func (e *Encoding) Equal(other *Encoding) bool { return bytes.Equal(e.buf, other.buf) }

// Release frees e, which may be nil, for another request.
func (e *Encoding) Release() {
	if e != nil {
		e.plan.encodings.Put(e)
	}
}
