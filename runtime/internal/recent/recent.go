// Package recent guesses whether a request is a retry, so that a store can start
// with its cheapest read. It only chooses the command: every answer still comes
// from the store.
package recent

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/idemgen/idemgen/runtime/storage"
)

// A Set is a lossy set of the latest keys, in a fixed half megabyte.
type Set struct {
	seed maphash.Seed
	tags [1 << 17]atomic.Uint32
}

// New returns an empty set.
func New() *Set { return &Set{seed: maphash.MakeSeed()} }

// Add reports whether id was already there.
func (s *Set) Add(id storage.ID) bool {
	h := maphash.Comparable(s.seed, id)
	tag := uint32(h>>32) | 1
	return s.tags[h%uint64(len(s.tags))].Swap(tag) == tag
}
