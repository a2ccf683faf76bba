// Package batch runs many requests of a transactional method in a few transactions.
// Generated code calls it, for a method with keyfield=.
package batch

import (
	"context"
	"reflect"
	"slices"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/fields"
	"github.com/idemgen/idemgen/runtime/internal/payload"
)

// An item is a request that the engine is to answer.
type item struct {
	ctx        context.Context
	request    engine.Request
	repeatable bool // it can run again from a copy
	reply      engine.Reply
	done       bool
}

// Call is [gen.Method.Call] for each of reqs, in order. Neighbours in one scope share a transaction.
func Call[R, T any](ctx context.Context, m *gen.Method[R, T], reqs []R) []idempotent.BatchResult[T] {
	e, op := m.Engine()
	var copier *payload.Codec
	if op.Transactions != nil && !op.Policy.Async {
		copier, _ = payload.New(fields.Deref(reflect.TypeFor[R]()), op.Codec) // or else its calls share no transaction
	}
	results := make([]idempotent.BatchResult[T], 0, len(reqs))
	for part := range slices.Chunk(reqs, maxShared) {
		calls, items := make([]gen.Pending[T], len(part)), make([]item, len(part))
		var admitted []*item
		for i, req := range part {
			if calls[i] = m.Prepare(ctx, req); calls[i].Admitted {
				items[i] = newItem(calls[i].Context, calls[i].Request, calls[i].Value, copier)
				admitted = append(admitted, &items[i])
			}
		}
		doAll(e, admitted)
		for i, call := range calls {
			results = append(results, call.Finish(items[i].reply))
		}
	}
	return results
}

func newItem(ctx context.Context, request engine.Request, value func(reset bool) reflect.Value, copier *payload.Codec) item {
	var snapshot []byte
	if copier != nil && request.ID.Key != "" {
		snapshot, _ = copier.Marshal(value(false)) // or else it runs alone
	}
	if snapshot != nil {
		request.Work = &repeatable{Work: request.Work, restore: func() error { return copier.Unmarshal(snapshot, value(true)) }}
	}
	return item{ctx: ctx, request: request, repeatable: snapshot != nil}
}

// A repeatable gives each run the request as it was, since the method may change it.
type repeatable struct {
	engine.Work
	restore func() error
	ran     bool
}

func (r *repeatable) Run(ctx context.Context, c *engine.Call, tx engine.Tx) engine.Ending {
	if r.ran {
		if err := r.restore(); err != nil {
			return r.Fail(c, idempotent.Retryable(err))
		}
	}
	r.ran = true
	return r.Work.Run(ctx, c, tx)
}
