package admin

import (
	"fmt"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

// An Entry is a record without its content.
type Entry struct {
	Scope     string `json:"scope"`
	Key       string `json:"key"`
	Operation string `json:"operation"`
	// State is by the store's clock: unknown once a lease has lapsed, and
	// [Expired] once retention has ended. It may also be [Partial] or [Resuming].
	State    idempotent.State `json:"state"`
	Label    string           `json:"label"`
	Status   int              `json:"status"` // of the answer, or of the success to come
	Revision int64            `json:"-"`

	CreatedAt time.Time     `json:"created_at"` // the first attempt
	UpdatedAt time.Time     `json:"updated_at"` // the last claim, step or answer
	ExpiresAt time.Time     `json:"expires_at"` // the end of the lease or of retention, or when the next attempt is due
	Age       time.Duration `json:"-"`          // since UpdatedAt

	// The rest is set only for an unresolved record.
	HasRequest  bool   `json:"has_request,omitempty"`  // its request is stored
	Held        bool   `json:"held,omitempty"`         // it is queued and has had no effect in doubt, but its attempts have run out
	Attempts    int    `json:"attempts,omitempty"`     // that have started
	Error       string `json:"error,omitempty"`        // how the last one ended
	ErrorSealed bool   `json:"error_sealed,omitempty"` // Error is missing, because no key opened it

	sealed *sealedError
}

// A sealedError is what it takes to open an entry's error.
type sealedError struct{ hash, data []byte }

// The states that are not stored under their own names.
const (
	// Expired is the state of a record that counts as absent, and awaits the sweeper.
	Expired idempotent.State = "expired"

	// Partial is the state of a call that stopped after some of its steps, and that
	// no retry has finished. It is stored as retryable, and never expires.
	Partial idempotent.State = "partial"

	// Resuming is the state of a call whose outcome is unknown, and that the service
	// will take up again by itself. In this package, unknown is left for those that
	// wait for a person or a client.
	Resuming idempotent.State = "resuming"
)

// Unresolved returns the states of the records that have no answer, and never expire.
func Unresolved() []idempotent.State {
	return []idempotent.State{idempotent.StateProcessing, idempotent.StateQueued, Resuming, idempotent.StateUnknown, Partial}
}

func unresolved(s idempotent.State) bool { return slices.Contains(Unresolved(), s) }

func errState(s idempotent.State) error {
	return fmt.Errorf("a record has the state %q, which this release of idemgen does not know", s)
}

// NewEntry describes the record of v, which must have one.
func NewEntry(id idempotent.ID, v idempotent.View) Entry {
	r := v.Record
	e := Entry{
		Scope: id.Scope, Key: id.Key, Operation: r.Operation, State: v.State(), Label: r.Label, Status: r.Status, Revision: r.Revision,
		CreatedAt: r.CreatedAt.UTC(), UpdatedAt: r.UpdatedAt.UTC(), ExpiresAt: r.ExpiresAt.UTC(), Age: v.Now.Sub(r.UpdatedAt),
	}
	if e.State == idempotent.StateAbsent {
		e.State = Expired
	} else if r.Partial() {
		e.State = Partial
	}
	if unresolved(e.State) {
		e.describeAttempts(r)
	}
	return e
}

func (e *Entry) describeAttempts(r *idempotent.Record) {
	content, err := record.Peek(r)
	e.HasRequest, e.Attempts, e.Held = content.Request, content.Attempts, r.State == idempotent.StateQueued && r.Held()
	switch {
	case err != nil:
		e.Error = err.Error()
	case e.State == idempotent.StateProcessing:
	case r.State == idempotent.StateProcessing:
		e.Error = record.ErrLapsed.Error()
	case content.Sealed != nil && content.Version > 1: // version 1 has no error
		e.ErrorSealed, e.sealed = true, &sealedError{slices.Clone(r.Hash), content.Sealed}
	default:
		e.Error = content.Error
	}
	if e.State == idempotent.StateUnknown && e.HasRequest && !r.Held() {
		e.State = Resuming
	}
}

// open fills in a sealed error, if one of the keys fits.
func (e *Entry) open(keys record.Keys) {
	if s := e.sealed; s != nil {
		text, err := keys.LastError(e.ID(), &idempotent.Record{Operation: e.Operation, Hash: s.hash}, s.data)
		e.Error, e.ErrorSealed, e.sealed = text, err != nil, nil
	}
}

// item is enough of the record to delete it.
func (e Entry) item() storage.Item {
	return storage.Item{ID: e.ID(), View: storage.View{Record: &storage.Record{Operation: e.Operation, Revision: e.Revision}}}
}

// ID names the entry's record.
func (e Entry) ID() idempotent.ID { return idempotent.ID{Scope: e.Scope, Key: e.Key} }
