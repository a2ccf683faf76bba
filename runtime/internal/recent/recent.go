// Package recent guesses whether a request is a retry, so that the engine can start
// with the cheapest read. It only chooses the command: every answer still comes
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
	// retries rises with each unseen key that had a record, and falls with each that had none.
	retries atomic.Int32
}

// New returns an empty set.
func New() *Set { return &Set{seed: maphash.MakeSeed()} }

// Forget is for a key that was claimed and left without a record, as by a rollback.
func (s *Set) Forget(id storage.ID) {
	slot, tag := s.find(id)
	slot.CompareAndSwap(tag, 0)
}

func (s *Set) find(id storage.ID) (slot *atomic.Uint32, tag uint32) {
	h := maphash.Comparable(s.seed, id)
	return &s.tags[h%uint64(len(s.tags))], uint32(h>>32) | 1
}

const maxRetries = 16

// A Guess is about one key.
type Guess struct {
	Likely bool // to have a record
	unseen *Set // nil if the key was in the set
}

// Guess adds id. Behind a load balancer most retries come to a process that has not
// seen their keys, so it also goes by what the latest such keys turned out to be.
func (s *Set) Guess(id storage.ID) Guess {
	if slot, tag := s.find(id); slot.Swap(tag) == tag {
		return Guess{Likely: true}
	}
	return Guess{s.mostlyRetries(), s}
}

func (s *Set) mostlyRetries() bool { return s.retries.Load() > maxRetries/2 }

// Learn is told whether the key had a record.
func (g Guess) Learn(had bool) {
	if g.unseen == nil {
		return
	}
	if n := g.unseen.retries.Load(); had && n < maxRetries {
		g.unseen.retries.Store(n + 1)
	} else if !had && n > 0 {
		g.unseen.retries.Store(n - 1)
	}
}
