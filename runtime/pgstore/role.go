package pgstore

import (
	"context"
	"sync"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// checkDeferred runs the method's deferred triggers, while its role is still set.
const checkDeferred = "SET CONSTRAINTS ALL IMMEDIATE"

// roleChanges knows which operations set a role, which may have no right on our
// table. Undoing that takes a round trip, so an operation is spared it once it
// has been seen to keep the role, and until a write of its record is denied.
type roleChanges struct {
	byOperation sync.Map // of bool
}

// restore returns the transaction to role if the operation of ws may have left it. run
// runs a script in the transaction, after [checkDeferred].
func (r *roleChanges) restore(ctx context.Context, ws []storage.Write, role string, run func(func(*db.Queries)) error) error {
	if len(ws) == 0 {
		return nil
	}
	if changes, known := r.byOperation.Load(ws[0].Record.Operation); known && changes == false {
		return nil
	}
	var row db.SetRoleRow
	if err := run(func(q *db.Queries) { row, _ = q.SetRole(ctx, role) }); err != nil {
		return err
	}
	if row.Previous != role {
		r.byOperation.Store(ws[0].Record.Operation, true)
	} else {
		r.byOperation.LoadOrStore(ws[0].Record.Operation, false)
	}
	return nil
}

// note learns from the error of writing ws.
func (r *roleChanges) note(ws []storage.Write, err error) {
	if len(ws) > 0 && isDenied(err) {
		r.byOperation.Store(ws[0].Record.Operation, true)
	}
}
