package record

import (
	"encoding/json"
	"errors"

	"github.com/idemgen/idemgen/runtime/storage"
)

// ErrLapsed is how an attempt ended that stored nothing.
var ErrLapsed = errors.New("the attempt has stored no outcome: its process stopped, or could not reach the store")

// LastError opens a sealed record's error. It does not need r's body, which a
// listing leaves out.
func (k Keys) LastError(id storage.ID, r *storage.Record, sealed []byte) (string, error) {
	var private Private
	hidden, err := k.open(place("detail", id, r), sealed)
	if err == nil {
		err = json.Unmarshal(hidden, &private)
	}
	return private.Error, Unreadable(err)
}
