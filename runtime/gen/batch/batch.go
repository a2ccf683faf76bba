// Package batch runs many requests of a transactional method in a few transactions.
// Generated code calls it, for a method with keyfield=.
package batch

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/config"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/fields"
	"github.com/idemgen/idemgen/runtime/internal/payload"
	"github.com/idemgen/idemgen/runtime/storage"
)

var errStopped = errors.New("an earlier request of the batch has to be sent again first")

// An item is one request of a batch.
type item struct {
	ctx      context.Context
	request  engine.Request
	admitted bool // the engine is to answer it
	work     repeatable
	reply    engine.Reply
	done     bool
	finish   func() error // stores its result, once it is done
}

// A batch is what the items of one call share.
type batch struct {
	engine  *engine.Engine
	inOrder bool
	stop    context.CancelCauseFunc
	silent  map[any]engine.Reply // by database: the reply of an item that waited for it in vain
}

// Call is [gen.Method.Call] for each of reqs, in order. Neighbours in one scope share a transaction.
func Call[R, T any](ctx context.Context, m *gen.Method[R, T], reqs []R) []idempotent.BatchResult[T] {
	e, op := m.Engine()
	var copier *payload.Codec
	if op.Transactions != nil && !op.Policy.Async {
		copier, _ = payload.New(fields.Deref(reflect.TypeFor[R]()), op.Codec) // or else its calls share no transaction
	}
	b := batch{engine: e, inOrder: ctx.Value(config.InOrder{}) != nil, silent: map[any]engine.Reply{}}
	if b.inOrder {
		ctx, b.stop = context.WithCancelCause(ctx)
		defer b.stop(nil)
	}
	results := make([]idempotent.BatchResult[T], 0, len(reqs))
	for part := range slices.Chunk(reqs, maxShared) {
		items := make([]*item, len(part))
		for i, req := range part {
			call := m.Prepare(ctx, req)
			it := &item{ctx: call.Context, request: call.Request, admitted: call.Admitted, done: !call.Admitted}
			it.finish = func() error {
				results = append(results, call.Finish(it.reply))
				return results[len(results)-1].Err
			}
			if items[i] = it; it.admitted {
				it.watch(call.Value, copier)
			}
		}
		b.doAll(items)
	}
	return results
}

// watch puts the item's work in a [repeatable].
func (it *item) watch(value func(reset bool) reflect.Value, copier *payload.Codec) {
	it.work.Work, it.request.Work = it.request.Work, &it.work
	if copier == nil || it.request.ID.Key == "" {
		return
	}
	if snapshot, err := copier.Marshal(value(false)); err == nil { // or else it runs alone
		it.work.restore = func() error { return copier.Unmarshal(snapshot, value(true)) }
	}
}

// A repeatable gives each run the request as it was, since the method may change it.
type repeatable struct {
	engine.Work
	restore func() error // nil if there is no copy
	ran     bool
}

func (r *repeatable) Run(ctx context.Context, c *engine.Call, tx engine.Tx) engine.Ending {
	if r.ran && r.restore != nil {
		if err := r.restore(); err != nil {
			return r.Fail(c, idempotent.Retryable(err))
		}
	}
	r.ran = true
	return r.Work.Run(ctx, c, tx)
}

// conclude runs an item alone unless it is done, and stores its result. Work on it began at start.
func (b *batch) conclude(it *item, start time.Time) {
	if b.skipIfSilent(it); !it.done {
		it.reply = b.engine.Do(it.ctx, it.request)
	}
	if it.reply.Refusal == contract.Unavailable && !it.work.ran && time.Since(start) > b.engine.StoreTimeout*9/10 {
		b.silent[b.databaseOf(it)] = it.reply
	}
	if err := it.finish(); b.inOrder && err != nil && !idempotent.IsFinal(err) {
		b.stop(errStopped)
	}
}

// skipIfSilent spares an item the timeout that an earlier one has had from its database.
func (b *batch) skipIfSilent(it *item) {
	if len(b.silent) > 0 && !it.done {
		it.reply, it.done = b.silent[b.databaseOf(it)]
	}
}

func (b *batch) databaseOf(it *item) any {
	if store, ok := b.engine.Store.(storage.LimitedStore); ok {
		return store.Capacity(it.ctx, it.request.ID.Scope).Pool
	}
	return nil
}
