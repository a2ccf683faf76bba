package guard

import (
	"errors"
	"slices"

	"github.com/idemgen/idemgen/runtime/storage"
)

// Writes returns w, which may be nil, as a list.
func Writes(w *storage.Write) []storage.Write {
	if w == nil {
		return nil
	}
	return []storage.Write{*w}
}

// CheckWrites fails unless ws has a record for each held key, if there are any.
func CheckWrites(held, ws []storage.Write) error {
	if len(held) > 0 && !slices.EqualFunc(held, ws, func(a, b storage.Write) bool { return a.ID == b.ID }) {
		return errors.New("a commit needs one record for each key that the transaction holds, in order")
	}
	return nil
}
