// Package paging reads a SQL store's records in short queries, so that a long
// scan holds neither a connection nor a snapshot.
package paging

import (
	"iter"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Size is the most rows that one query returns.
const Size = 1000

// Entries yields the pages that follow after, until one is short or fails.
func Entries(after storage.ID, page func(after storage.ID) ([]admin.Entry, error)) iter.Seq2[admin.Entry, error] {
	return func(yield func(admin.Entry, error) bool) {
		for last := after; ; {
			entries, err := page(last)
			if err != nil {
				yield(admin.Entry{}, err)
				return
			}
			for _, e := range entries {
				if !yield(e, nil) {
					return
				}
			}
			if len(entries) < Size {
				return
			}
			last = entries[Size-1].ID()
		}
	}
}
