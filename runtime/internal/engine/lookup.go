package engine

import (
	"context"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A Status is where a key stands. The times are zero where there are none.
type Status struct {
	State                           storage.State
	CreatedAt, UpdatedAt, ExpiresAt time.Time
}

// Lookup neither claims the key nor disturbs a running call. The reply is a
// refusal, the stored answer, or empty if there is none yet.
func (e *Engine) Lookup(ctx context.Context, operation string, id storage.ID) (Status, Reply) {
	view, err := e.Look(outsideCall(ctx), e.operations[operation], id)
	if err != nil {
		return Status{}, Unavailable(err)
	}
	r := view.Live()
	if r == nil {
		return Status{State: view.State()}, Reply{}
	}
	s := Status{State: view.State(), CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt}
	switch content, err := record.Peek(r); {
	case r.Operation != operation: // the caller was authorized for this one's responses only
		return Status{}, refuse(contract.OtherOperation, nil)
	case err != nil:
		return Status{}, Unavailable(err)
	case s.State == storage.StateRetryable && !content.HasSteps():
		return Status{State: storage.StateAbsent}, Reply{}
	case s.State.Final():
		s.ExpiresAt = r.ExpiresAt
		return s, e.replay(id, r)
	}
	return s, Reply{}
}
