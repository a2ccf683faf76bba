package admin

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/config"
	"github.com/idemgen/idemgen/runtime/internal/record"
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
	Body   []byte                     // the stored answer, and never a stored request
	Steps  map[string]json.RawMessage // the results of an unfinished call's finished steps
}

// Show reads one record, even if it has expired. With the wrapper's
// [idempotent.WithSealing] it opens a sealed error, and nothing else.
func Show(ctx context.Context, store idempotent.Store, id idempotent.ID, opts ...idempotent.Option) (Record, error) {
	c, err := config.New(store, opts)
	if err != nil {
		return Record{}, err
	}
	view, err := store.Get(ctx, id)
	switch {
	case err != nil:
		return Record{}, err
	case view.Record == nil && view.Locked:
		return Record{}, ErrInTransaction
	case view.Record == nil:
		return Record{}, ErrNoRecord
	}
	d, err := record.Peek(view.Record)
	if err != nil {
		return Record{}, err
	}
	r := Record{Entry: NewEntry(id, view), Reason: d.Reason, Sealed: d.Sealed != nil, Steps: map[string]json.RawMessage{}}
	if r.open(c.Engine.Keys); !r.Sealed && !d.Request {
		r.Body = d.Body
	}
	for name, step := range d.Steps {
		r.Steps[name] = step.Value
	}
	return r, nil
}
