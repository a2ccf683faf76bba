package pgstore

import "sync/atomic"

// recent is a fixed-size, lossy set of the keys that this store has been asked to
// claim. A key that is in it is probably a retry, which one plain SELECT can
// answer. It only chooses the statement: every answer comes from the database.
type recent [1 << 17]atomic.Uint32

// add reports whether the key with this lock ID was already there.
func (r *recent) add(lock int64) bool {
	tag := uint32(lock>>17) | 1<<31
	return r[lock&int64(len(r)-1)].Swap(tag) == tag
}
