package admin

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/config"
	"github.com/idemgen/idemgen/runtime/internal/identity"
	"github.com/idemgen/idemgen/runtime/internal/payload"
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
	Reason  string                     // why it was settled, if it was
	Sealed  bool                       // its content is encrypted, and is left out unless a key opened it
	Body    []byte                     // the stored answer
	Steps   map[string]json.RawMessage // the results of the finished steps, if it is unresolved or was settled
	Request json.RawMessage            // the stored request, likewise, without the fields that are zero

	seed   []byte
	noSeed error
}

// DownstreamKey returns what [idempotent.DownstreamKey] gave the call for name. The
// record must be unresolved, or have been settled.
func (r Record) DownstreamKey(name string) (string, error) {
	if r.noSeed != nil {
		return "", r.noSeed
	}
	return record.DownstreamKey(r.ID(), r.Operation, r.seed, name), nil
}

// Show reads one record, even if it has expired. It needs the wrapper's [idempotent.WithSealing]
// for sealed content, and its [idempotent.WithHashSecret] for downstream keys.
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
	r.open(c.Engine.Keys)
	r.seed, r.noSeed = identity.SeedOf(view.Record.Hash, identity.Secrets(c.HashSecrets, c.Engine.Keys, true))
	if d.State.Final() && d.Reason == "" {
		r.noSeed = errors.New("a call that finished by itself does not keep them")
	}
	if d, err = c.Engine.Keys.Unpack(id, view.Record); err != nil {
		return r, nil //nolint:nilerr // Sealed says why there is no content
	}
	if r.Body = d.Body; d.Request {
		r.Body, d.Asked = nil, d.Body
	}
	if d.Asked != nil {
		if r.Request, err = payload.Describe(d.Asked); err != nil {
			r.Request, _ = json.Marshal(err.Error()) // the rest of the record must still be shown
		}
	}
	for name, step := range d.Steps {
		r.Steps[name] = step.Value
	}
	return r, nil
}
