package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// Errors of [Show].
var (
	ErrNoRecord      = errors.New("there is no record with that scope and key")
	ErrInTransaction = errors.New("a transactional call is running with that key, and has no record until it commits")
)

// A Record is an [Entry] and its content.
type Record struct {
	Entry
	Reason string                     // why it was settled, if it was
	Sealed bool                       // Body and Steps are encrypted, and left out
	Body   []byte                     // the stored answer
	Steps  map[string]json.RawMessage // the results of an unfinished call's finished steps
}

// Show reads one record, even if it has expired.
func Show(ctx context.Context, store idempotent.Store, id idempotent.ID) (Record, error) {
	view, err := store.Get(ctx, id)
	switch {
	case err != nil:
		return Record{}, err
	case view.Record == nil && view.Locked:
		return Record{}, ErrInTransaction
	case view.Record == nil:
		return Record{}, ErrNoRecord
	}
	var d detail
	if raw := view.Record.Detail; len(raw) > 0 {
		if err := json.Unmarshal(raw, &d); err != nil {
			return Record{}, fmt.Errorf("the record's detail cannot be read: %w", err)
		}
	}
	r := Record{Entry: NewEntry(id, view), Reason: d.Reason, Sealed: d.Sealed != nil, Steps: map[string]json.RawMessage{}}
	if !r.Sealed {
		r.Body = view.Record.Body
	}
	for name, step := range d.Steps {
		r.Steps[name] = step.Value
	}
	return r, nil
}

// detail is the part of the stored format that an operator needs.
type detail struct {
	Reason string
	Sealed []byte
	Steps  map[string]struct{ Value json.RawMessage }
}
